#include "compile/worker/program/pch_heap.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

#include "compile/worker/program/parallel.hpp"
#include "compile/worker/program/pch_image.hpp"
#include "compile/worker/program/prefault.hpp"
#include "util/hash.hpp"
#include "util/private_files.hpp"

namespace preheat {
namespace {

/// 128 GiB: above where a program that is not position-independent keeps its data, and with the largest heap still
/// below executables, libraries and stacks, even in the 39-bit address space of some aarch64 kernels.
constexpr std::uintptr_t pinned_address = std::uintptr_t{1} << 37;

/// NVRTC works in the heap's first MiB or two before it turns to the PCH, so that part is not read ahead.
constexpr std::uint64_t front = 2 * image_unit;

/// What even a small kernel adds to the heap and to malloc's arena after a large PCH.
constexpr std::size_t heap_growth = 3 * image_unit;
constexpr std::size_t arena_growth = 15 * image_unit;

}  // namespace

bool PchHeap::reserve(std::uint64_t size, bool pin) {
  size_ = size;
  if (!pin) return true;
  address_ = pinned_address;
  void* wanted = reinterpret_cast<void*>(pinned_address);  // NOLINT(performance-no-int-to-ptr)
  if (::mmap(wanted, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE,
             -1, 0) != wanted) {
    return false;
  }
  ::madvise(wanted, size, MADV_HUGEPAGE);
  pinned_ = {static_cast<char*>(wanted), size};
  return true;
}

// The cores that have read the PCH are free now, and the compile that follows has only one thread.
void PchHeap::prefault_for_compile() {
  if (useful_threads() < 2) return;
  const std::span<char> beyond = pinned_.subspan(read_ahead_);
  prefault_ = prefault({beyond.first(std::min(beyond.size(), heap_growth)), grow_malloc_arena(arena_growth)});
}

bool PchHeap::owns(const void* address) const {
  return reinterpret_cast<std::uintptr_t>(address) - pinned_address < pinned_.size();
}

std::uint64_t PchHeap::current_stamp() const {
  struct stat status{};
  ::fstat(fd_.get(), &status);
  const std::array<std::int64_t, 3> fields{status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  return checksum({reinterpret_cast<const char*>(fields.data()), sizeof fields});
}

void PchHeap::load(const PchFile& file) {
  const bool same = fd_ && file.path == file_.path && stamp_ == current_stamp();
  if (same && fresh_) return;
  const bool verified = loaded() && same;
  if (!verified) {
    file_ = file;
    fd_ = open_private(file.path);
    stamp_ = current_stamp();
  }
  fresh_ = true;
  head_intact_ = fd_ && std::cmp_equal(::lseek(fd_.get(), 0, SEEK_END), file.size);
  read_ahead_ = head_intact_ && file.head != 0 && file.size - file.head <= pinned_.size() ? file.size - file.head : 0;
  dirty_until_ = std::max(dirty_until_, read_ahead_);
  loading_ = std::async(std::launch::async | std::launch::deferred, [this, readable = head_intact_, verified] {
    return readable && read_image(fd_.get(), file_, pinned_.first(read_ahead_), front, !verified) ==
                           (verified ? 0 : file_.checksum);
  });
  head_intact_ = head_intact_ && (verified || checksum_head(fd_.get(), file_) == file_.head_checksum);
}

bool PchHeap::loaded() { return loading_.valid() && loading_.get() && head_intact_; }

void PchHeap::begin_compile(bool uses_pch) {
  if (!uses_pch) loaded();  // Nothing may still be writing to the heap.
  intact_from_ = uses_pch ? front : size_;
  mapped_until_ = 0;
  pch_stream_ = -1;
  scratch_stream_ = -1;
}

void PchHeap::end_compile() { fresh_ = false; }

FILE* PchHeap::open_pch() {
  errno = ENOENT;
  // NVRTC may read the head while the image is still coming in, provided that `map` will see it turn to the image.
  if (read_ahead_ != 0 ? !head_intact_ : !loaded()) return nullptr;
  // Opened afresh for a position of its own, and through the descriptor, since the file may have been evicted.
  FILE* stream = std::fopen(fmt::format("/proc/self/fd/{}", fd_.get()).c_str(), "rb");
  if (stream == nullptr) stream = std::fopen(file_.path.c_str(), "rb");
  if (stream != nullptr) pch_stream_ = ::fileno(stream);
  return stream;
}

int PchHeap::stat_pch(struct stat& status) const { return ::fstat(fd_.get(), &status); }

bool PchHeap::is_scratch(const std::string& path) {
  const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
  return name.starts_with("edg") && name.ends_with(fmt::format("_{}", ::getpid()));
}

FILE* PchHeap::open_scratch(const char* mode) {
  scratch_stream_ = ::memfd_create("scratch", MFD_CLOEXEC);  // So that no temporary directory is needed.
  return ::fdopen(scratch_stream_, mode);
}

void* PchHeap::map(void* address, std::size_t size, int fd, std::uint64_t offset) {
  if (pinned_.empty()) return nullptr;
  // The heap itself. NVRTC also maps it anew to clear it, which is needless: each block is mapped before it is used.
  if (fd < 0 && size == size_) return pinned_.data();
  if (!owns(address)) return nullptr;

  const auto begin = static_cast<std::uint64_t>(static_cast<char*>(address) - pinned_.data());
  const std::span<char> block = pinned_.subspan(begin, std::min<std::uint64_t>(size, size_ - begin));
  const std::uint64_t end = begin + block.size();
  const bool of_pch = fd >= 0 && fd == pch_stream_;
  if (of_pch && !loaded()) give_up_();
  if (end > front) loaded();
  if (of_pch && !prefault_.joinable()) prefault_for_compile();
  if (fd < 0 || fd == scratch_stream_) {
    if (begin < dirty_until_) std::ranges::fill(block, 0);
  } else if (fd != pch_stream_ || begin < intact_from_ || offset != file_.head + begin || end > read_ahead_) {
    std::ranges::fill(block.subspan(read_at(fd, block, offset)), 0);
  }
  intact_from_ = std::max(intact_from_, end);
  dirty_until_ = std::max(dirty_until_, end);
  mapped_until_ = std::max(mapped_until_, end);
  return address;
}

void PchHeap::note_mapping(void* address, std::size_t size) {
  if (size == size_) address_ = reinterpret_cast<std::uintptr_t>(address);
}

}  // namespace preheat
