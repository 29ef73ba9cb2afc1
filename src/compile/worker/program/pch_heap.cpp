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

/// The heap's fixed address, 128 GiB. That is above the data of a program that is not position-independent. Even the
/// largest heap then ends below executables, libraries and stacks, also in the 39-bit address space of some aarch64
/// kernels.
constexpr std::uintptr_t pinned_address = std::uintptr_t{1} << 37;

/// NVRTC writes to the heap's first MiB or two before it loads the PCH, so reading that part ahead would be wasted.
constexpr std::uint64_t read_ahead_start = 2 * huge_page_bytes;

/// Even a small kernel adds about this much to the heap and to malloc's arena after a large PCH.
constexpr std::size_t heap_growth = 3 * huge_page_bytes;
constexpr std::size_t arena_growth = 15 * huge_page_bytes;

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

// The compile has only one thread, so a core that has finished reading the PCH can fault in the pages that it will
// need.
void PchHeap::prefault_for_compile() {
  if (useful_threads() < 2) return;
  const std::span<char> beyond = pinned_.subspan(read_ahead_until_);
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
  if (same && untouched_since_load_) return;
  const bool verified = loaded() && same;
  if (!verified) {
    file_ = file;
    fd_ = open_private(file.path);
    stamp_ = current_stamp();
  }
  untouched_since_load_ = true;
  head_intact_ = fd_ && std::cmp_equal(::lseek(fd_.get(), 0, SEEK_END), file.size);
  read_ahead_until_ =
      head_intact_ && file.head != 0 && file.size - file.head <= pinned_.size() ? file.size - file.head : 0;
  dirty_until_ = std::max(dirty_until_, read_ahead_until_);
  loading_ = std::async(std::launch::async | std::launch::deferred, [this, readable = head_intact_, verified] {
    return readable && read_image(fd_.get(), file_, pinned_.first(read_ahead_until_), read_ahead_start, !verified) ==
                           (verified ? 0 : file_.checksum);
  });
  head_intact_ = head_intact_ && (verified || checksum_head(fd_.get(), file_) == file_.head_checksum);
}

bool PchHeap::loaded() { return loading_.valid() && loading_.get() && head_intact_; }

void PchHeap::begin_compile(bool uses_pch) {
  if (!uses_pch) loaded();  // Nothing may still be writing to the heap.
  intact_from_ = uses_pch ? read_ahead_start : size_;
  mapped_until_ = 0;
  nvrtc_pch_fd_ = -1;
  nvrtc_scratch_fd_ = -1;
}

void PchHeap::end_compile() { untouched_since_load_ = false; }

FILE* PchHeap::open_pch() {
  errno = ENOENT;
  // With read-ahead, NVRTC may parse the head while the image is still loading, because `map` waits for the image.
  // Without it, the whole file is verified first.
  if (read_ahead_until_ != 0 ? !head_intact_ : !loaded()) return nullptr;
  // NVRTC needs a file position of its own. Reopening through the descriptor works even if the PCH has been evicted.
  FILE* stream = std::fopen(fmt::format("/proc/self/fd/{}", fd_.get()).c_str(), "rb");
  if (stream == nullptr) stream = std::fopen(file_.path.c_str(), "rb");
  if (stream != nullptr) nvrtc_pch_fd_ = ::fileno(stream);
  return stream;
}

int PchHeap::stat_pch(struct stat& status) const { return ::fstat(fd_.get(), &status); }

bool PchHeap::is_scratch(const std::string& path) {
  const std::string_view name = std::string_view(path).substr(path.rfind('/') + 1);
  return name.starts_with("edg") && name.ends_with(fmt::format("_{}", ::getpid()));
}

FILE* PchHeap::open_scratch(const char* mode) {
  nvrtc_scratch_fd_ = ::memfd_create("scratch", MFD_CLOEXEC);  // A memfd needs no writable temporary directory.
  return ::fdopen(nvrtc_scratch_fd_, mode);
}

void* PchHeap::map(void* address, std::size_t size, int fd, std::uint64_t offset) {
  if (pinned_.empty()) return nullptr;
  // An anonymous mapping of the heap's size is the heap itself. NVRTC repeats that call to clear the heap, but nothing
  // needs clearing here, because it maps each block before it uses it.
  if (fd < 0 && size == size_) return pinned_.data();
  if (!owns(address)) return nullptr;

  const auto begin = static_cast<std::uint64_t>(static_cast<char*>(address) - pinned_.data());
  const std::span<char> block = pinned_.subspan(begin, std::min<std::uint64_t>(size, size_ - begin));
  const std::uint64_t end = begin + block.size();
  const bool is_pch_block = fd >= 0 && fd == nvrtc_pch_fd_;
  if (is_pch_block && !loaded()) on_late_damage_();
  if (end > read_ahead_start) loaded();  // The loading threads must be done with this block.
  if (is_pch_block && !prefault_.joinable()) prefault_for_compile();
  // Give the block the contents that a real mapping would have, unless it has them already.
  if (fd < 0 || fd == nvrtc_scratch_fd_) {
    if (begin < dirty_until_) std::ranges::fill(block, 0);
  } else if (fd != nvrtc_pch_fd_ || begin < intact_from_ || offset != file_.head + begin || end > read_ahead_until_) {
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
