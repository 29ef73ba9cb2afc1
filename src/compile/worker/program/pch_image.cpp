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

/// A file is read in pieces that are small enough to be checksummed while they are still in the core's cache.
constexpr std::uint64_t piece = 256 << 10;
constexpr std::uint64_t word = 8;

std::uint64_t huge_pages_in(std::uint64_t bytes) { return (bytes + huge_page_bytes - 1) / huge_page_bytes; }

std::uint64_t checksum_piece(std::string_view bytes, std::uint64_t seed) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return checksum_avx2(bytes.data(), bytes.size(), seed);
#endif
  return checksum(bytes, seed);
}

/// Reads the bytes [begin, end) of the file into `target`, or discards them if that is null. Returns the sum of the
/// pieces' checksums. A sum lets threads work in any order, and seeding each piece with its offset still detects pieces
/// that have changed places.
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

/// Returns whether `name` contains a module ID such as "_INTERNAL_0000abcd_4_k_cu_...", which is part of the mangled
/// name of anything with internal linkage.
bool is_module_id(std::string_view name) {
  return std::ranges::any_of(
      std::array<std::string_view, 2>{"_INTERNAL_", "_GLOBAL__N__"}, [&](std::string_view prefix) {
        const std::size_t at = name.find(prefix);
        const std::string_view rest = at == std::string_view::npos ? "" : name.substr(at + prefix.size());
        return rest.find_first_not_of("0123456789abcdef") == 8 && rest[8] == '_';
      });
}

/// Collects the identifiers in an image of the PCH heap, without knowing the compiler's data structures.
///
/// The compiler enters each name that it looks up into a table on that heap, as a C string at an aligned address,
/// whether or not the lookup finds anything. (The PCH self-test checks this for each way of reading a macro.) So every
/// aligned string that is spelled like an identifier is taken for a name. Small numbers and addresses often look like
/// short strings, and would make most short macro names count as read. A short string therefore counts only if some
/// word of the image points at it, which takes a second pass.
class NameScan {
 public:
  NameScan(std::string_view image, std::uintptr_t address)
      : image_(image), address_(address), pointed_at_((image.size() / word / 8) + 1) {}

  /// The first pass collects the long names, and marks each word that another word points at.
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
      // A macro that starts with '_' is never left out of a PCH, so the table need not hold such names.
      if (name.size() > short_name && name[0] != '_') hashes.push_back(NameTable::hash(name));
    }
    add(std::move(hashes));
  }

  /// The second pass collects the short names at marked words. `begin` must be a multiple of 64.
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

  void finish(PchCreation& creation) {
    creation.names = NameTable::encode(std::move(hashes_));
    creation.holds_module_id = holds_module_id_;
  }

 private:
  /// The longest name that counts as short. A word whose sixth byte is zero, as most are, can start no longer one.
  static constexpr std::size_t short_name = 5;

  void mark(std::uint64_t target) {
    const auto bit = static_cast<std::uint8_t>(1U << (target / word % 8));
    std::atomic<std::uint8_t>& byte = pointed_at_[target / word / 8];
    if ((byte.load(std::memory_order_relaxed) & bit) == 0) byte |= bit;
  }

  void add(std::vector<std::uint32_t> hashes) {
    std::ranges::sort(hashes);  // Most are repeats, and each thread drops its own before it takes the lock.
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
  std::uintptr_t address_;                             ///< Where the image lay in memory, or 0 if that is unknown.
  std::vector<std::atomic<std::uint8_t>> pointed_at_;  ///< One bit for each word of the image.
  std::atomic<bool> holds_module_id_{false};
  std::mutex mutex_;
  std::vector<std::uint32_t> hashes_;
};

}  // namespace

std::uint64_t checksum_head(int fd, const PchFile& file) { return read_range(fd, 0, file.head, nullptr, true); }

std::uint64_t read_image(int fd, const PchFile& file, std::span<char> heap, std::uint64_t keep_from, bool verify) {
  const std::uint64_t head = file.head;
  std::atomic<std::uint64_t> sum{0};
  parallel_for(huge_pages_in(file.size - head), [&](std::size_t unit) {
    const std::uint64_t offset = unit * huge_page_bytes;
    char* target = heap.empty() || offset < keep_from ? nullptr : &heap[offset];
    sum += read_range(fd, head + offset, std::min(file.size, head + offset + huge_page_bytes), target, verify);
  });
  return sum;
}

void scan_names(std::string_view image, std::uintptr_t heap_address, PchCreation& creation) {
  NameScan names(image, heap_address);
  for (const auto pass : {&NameScan::scan_words, &NameScan::scan_short_names}) {
    parallel_for(huge_pages_in(image.size()), [&](std::size_t unit) {
      (names.*pass)(unit * huge_page_bytes, std::min(image.size(), (unit + 1) * huge_page_bytes));
    });
  }
  names.finish(creation);
}

bool seal_image(PchCreation& creation, std::uintptr_t heap_address) {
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
