#include "compile/worker/program/pch_image.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cctype>
#include <cstring>
#include <mutex>
#include <utility>

#include "compile/worker/name_table.hpp"
#include "compile/worker/program/checksum_avx2.hpp"
#include "compile/worker/program/parallel.hpp"
#include "util/hash.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Small enough to be checksummed while it is still in the core's cache.
constexpr std::uint64_t piece = 256 << 10;
constexpr std::uint64_t word = 8;

std::uint64_t units_in(std::uint64_t bytes) { return (bytes + image_unit - 1) / image_unit; }

std::uint64_t checksum_piece(std::string_view bytes, std::uint64_t seed) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return checksum_avx2(bytes.data(), bytes.size(), seed);
#endif
  return checksum(bytes, seed);
}

/// Reads [begin, end) of the file to `target`, or to nowhere if that is null. Each piece is seeded with its place.
std::uint64_t read_range(int fd, std::uint64_t begin, std::uint64_t end, char* target, bool verify) {
  std::array<char, piece> discard;  // NOLINT(cppcoreguidelines-pro-type-member-init): filled before it is read
  std::uint64_t sum = 0;
  for (std::uint64_t at = begin; at < end && (verify || target != nullptr); at += piece) {
    char* buffer = target != nullptr ? target + (at - begin) : discard.data();
    const std::size_t wanted = std::min(piece, end - at);
    const std::size_t size = read_at(fd, {buffer, wanted}, at);
    if (verify || size != wanted) sum += checksum_piece({buffer, size}, at);
  }
  return sum;
}

/// Such as "_INTERNAL_0000abcd_4_k_cu_...": part of the mangled name of anything with internal linkage.
bool is_module_id(std::string_view name) {
  return std::ranges::any_of(
      std::array<std::string_view, 2>{"_INTERNAL_", "_GLOBAL__N__"}, [&](std::string_view prefix) {
        const std::size_t at = name.find(prefix);
        const std::string_view rest = at == std::string_view::npos ? "" : name.substr(at + prefix.size());
        return rest.find_first_not_of("0123456789abcdef") == 8 && rest[8] == '_';
      });
}

// The compiler enters each name that it looks up in a table on its heap, as a C string at an aligned address, whether
// or not anything is found. (The self-test shows it for each way of reading a macro.) So every such string in the
// image is taken for a name. Small numbers can look like short strings; those count only if something points at them.
class NameScan {
 public:
  NameScan(std::string_view image, std::uintptr_t address)
      : image_(image), address_(address), pointed_at_((image.size() / word / 8) + 1) {}

  /// The first pass: finds the long names, and notes which words are pointed at.
  void scan_words(std::uint64_t begin, std::uint64_t end) {
    std::vector<std::uint32_t> hashes;
    for (std::uint64_t at = begin; at + word <= end; at += word) {
      std::uint64_t value = 0;
      std::memcpy(&value, &image_[at], word);
      if (const std::uint64_t target = value - address_; target < image_.size()) mark(target);
      // Most words are zeros, small numbers or addresses. Those have no sixth byte, and so start no long name.
      if (image_[at + short_name] <= 0) continue;
      const std::string_view name = name_at(at);
      if (name.size() > 16 && is_module_id(name)) holds_module_id_ = true;
      // Reserved names are never left out of a PCH.
      if (name.size() > short_name && name[0] != '_') hashes.push_back(NameTable::hash(name));
    }
    add(std::move(hashes));
  }

  /// The second pass. `begin` is a multiple of 64.
  void scan_short_names(std::uint64_t begin, std::uint64_t end) {
    std::vector<std::uint32_t> hashes;
    for (std::uint64_t group = begin; group < end; group += 8 * word) {
      unsigned bits = address_ == 0 ? 0xFFU : pointed_at_[group / word / 8].load(std::memory_order_relaxed);
      for (; bits != 0; bits &= bits - 1) {
        const std::string_view name = name_at(group + (word * static_cast<unsigned>(std::countr_zero(bits))));
        if (!name.empty() && name.size() <= short_name) hashes.push_back(NameTable::hash(name));
      }
    }
    add(std::move(hashes));
  }

  void finish(Creation& creation) {
    creation.names = NameTable::encode(std::move(hashes_));
    creation.holds_module_id = holds_module_id_;
  }

 private:
  static constexpr std::size_t short_name = 5;  // An address in the heap has up to six bytes that are not zero.

  void mark(std::uint64_t target) {
    const auto bit = static_cast<std::uint8_t>(1U << (target / word % 8));
    std::atomic<std::uint8_t>& byte = pointed_at_[target / word / 8];
    if ((byte.load(std::memory_order_relaxed) & bit) == 0) byte |= bit;
  }

  void add(std::vector<std::uint32_t> hashes) {
    std::ranges::sort(hashes);  // Most are repeats, which each thread can drop for itself.
    hashes.erase(std::ranges::unique(hashes).begin(), hashes.end());
    const std::scoped_lock lock(mutex_);
    hashes_.insert(hashes_.end(), hashes.begin(), hashes.end());
  }

  [[nodiscard]] std::string_view name_at(std::uint64_t at) const {
    std::uint64_t end = at;
    while (end < image_.size() && image_[end] > 0 && is_identifier_part(image_[end])) ++end;
    return end < image_.size() && image_[end] == '\0' ? image_.substr(at, end - at) : std::string_view();
  }

  std::string_view image_;
  std::uintptr_t address_;                             ///< Of the image on the heap; 0 if that is not known.
  std::vector<std::atomic<std::uint8_t>> pointed_at_;  ///< A bit for each word.
  std::atomic<bool> holds_module_id_{false};
  std::mutex mutex_;
  std::vector<std::uint32_t> hashes_;
};

}  // namespace

std::uint64_t checksum_head(int fd, const PchFile& file) { return read_range(fd, 0, file.head, nullptr, true); }

std::uint64_t read_image(int fd, const PchFile& file, std::span<char> heap, std::uint64_t keep_from, bool verify) {
  const std::uint64_t head = file.head;
  std::atomic<std::uint64_t> sum{0};
  parallel_for(units_in(file.size - head), [&](std::size_t unit) {
    const std::uint64_t offset = unit * image_unit;
    char* target = heap.empty() || offset < keep_from ? nullptr : &heap[offset];
    sum += read_range(fd, head + offset, std::min(file.size, head + offset + image_unit), target, verify);
  });
  return sum;
}

void scan_names(std::string_view image, std::uintptr_t heap_address, Creation& creation) {
  NameScan names(image, heap_address);
  for (const auto pass : {&NameScan::scan_words, &NameScan::scan_short_names}) {
    parallel_for(units_in(image.size()), [&](std::size_t unit) {
      (names.*pass)(unit * image_unit, std::min(image.size(), (unit + 1) * image_unit));
    });
  }
  names.finish(creation);
}

bool seal_image(Creation& creation, std::uintptr_t heap_address) {
  PchFile& file = creation.file;
  const Fd fd(::open(file.path.c_str(), O_RDONLY | O_CLOEXEC));
  const off_t size = ::lseek(fd.get(), 0, SEEK_END);
  if (size <= 0 || std::cmp_less(size, file.head)) return false;
  file.size = static_cast<std::uint64_t>(size);

  file.head_checksum = checksum_head(fd.get(), file);
  file.checksum = read_image(fd.get(), file, {}, 0, true);

  void* mapped = ::mmap(nullptr, file.size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd.get(), 0);
  if (mapped == MAP_FAILED) return false;
  scan_names(std::string_view(static_cast<const char*>(mapped), file.size).substr(file.head),
             file.head != 0 ? heap_address : 0, creation);
  ::munmap(mapped, file.size);
  return true;
}

}  // namespace preheat
