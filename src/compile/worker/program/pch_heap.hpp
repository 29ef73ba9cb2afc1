// Places NVRTC's PCH heap at a fixed address, and loads PCH files into it quickly.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <cstdio>
#include <functional>
#include <future>
#include <span>
#include <string>
#include <string_view>
#include <thread>

#include "compile/worker/protocol.hpp"
#include "util/fd.hpp"

namespace preheat {

/// Manages NVRTC's PCH heap, and the PCH file that is to be loaded into it.
///
/// A PCH is a memory image of that heap, pointers included, so NVRTC accepts it only if the heap has the address that
/// it had when the PCH was made. NVRTC reserves the heap with one anonymous `mmap` and lets the kernel choose the
/// address, so under ASLR a PCH is useless to any unrelated process. A *pinned* heap solves that: this class reserves
/// memory at one fixed address, and returns it from the interposed `mmap` when NVRTC asks for a mapping of the heap's
/// size.
///
/// NVRTC then maps blocks of 64 KiB into the heap, each either zeros from a scratch file or a part of the PCH. Those
/// thousands of mappings and their page faults would take half of a compile. A pinned heap instead stays one run of
/// huge pages. `load` reads the image into it on several threads, usually before the task arrives, and `map` only has
/// to clear or re-read the blocks that do not already hold the right bytes.
///
/// A heap that is not pinned (`PchMode::process`) is left to NVRTC. This class then only notes its address and verifies
/// the PCH's checksums.
class PchHeap {
 public:
  /// Sets the heap's size, and reserves its memory if `pin` is set. Returns false if the fixed address is unavailable.
  bool reserve(std::uint64_t size, bool pin);
  /// Returns the heap's address, or 0 for an unpinned heap that NVRTC has not mapped yet.
  [[nodiscard]] std::uintptr_t address() const { return address_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// Returns whether `address` lies in a pinned heap, which NVRTC must not be allowed to unmap.
  [[nodiscard]] bool owns(const void* address) const;

  /// Starts to verify `file` and read it into the heap in the background, unless that is already done or under way.
  void load(const PchFile& file);
  /// Waits for `load` to finish. Returns false if the file is missing or damaged, or if others could have written it.
  bool loaded();
  /// Sets what happens if the image proves damaged after NVRTC has begun to use the PCH. NVRTC cannot be turned back by
  /// then, so `handler` is called in the middle of the compile and must end the process.
  void on_late_damage(std::function<void()> handler) { on_late_damage_ = std::move(handler); }
  /// These two must surround every compile that creates or uses a PCH.
  void begin_compile(bool uses_pch);
  void end_compile();
  /// Returns the part of a pinned heap that the current or last compile has mapped.
  [[nodiscard]] std::string_view contents() const { return {pinned_.data(), mapped_until_}; }

  // The rest serve NVRTC's intercepted calls of libc.

  /// Opens the PCH that was given to `load`. Returns null, as for a missing file, if it is known to be damaged.
  FILE* open_pch();
  int stat_pch(struct stat& status) const;
  /// Returns whether `path` is the temporary file that NVRTC's front end (EDG) maps to get zeroed blocks.
  static bool is_scratch(const std::string& path);
  FILE* open_scratch(const char* mode);
  /// Serves a call of `mmap` that concerns a pinned heap. Returns null for any other, which must go to the kernel.
  void* map(void* address, std::size_t size, int fd, std::uint64_t offset);
  /// Sees each anonymous mapping, to learn the address of a heap that is not pinned.
  void note_mapping(void* address, std::size_t size);

 private:
  /// Returns a checksum of the open PCH's size and ctime. While that stays the same, the file is verified only once.
  [[nodiscard]] std::uint64_t current_stamp() const;
  void prefault_for_compile();

  std::uint64_t size_ = 0;
  std::uintptr_t address_ = 0;
  std::span<char> pinned_;  ///< Empty if the heap is not pinned.

  // These offsets into the pinned heap tell `map` which blocks already hold the right bytes.
  std::uint64_t dirty_until_ = 0;       ///< Beyond this, the heap is still all zeros.
  std::uint64_t intact_from_ = 0;       ///< From here to `read_ahead_until_`, the heap holds the unmodified image.
  std::uint64_t read_ahead_until_ = 0;  ///< The size of the image, or 0 if it cannot be read ahead.
  std::uint64_t mapped_until_ = 0;      ///< The end of the highest block that this compile has mapped.

  PchFile file_;
  Fd fd_;
  std::uint64_t stamp_ = 0;            ///< The value of `current_stamp()` when the file was verified.
  bool untouched_since_load_ = false;  ///< No compile has used the heap since `loading_` began.
  std::function<void()> on_late_damage_;
  bool head_intact_ = false;
  std::shared_future<bool> loading_;  ///< Becomes true if the image was read and is intact.
  // `map` recognises NVRTC's mappings by the descriptors of the streams that NVRTC was given.
  int nvrtc_pch_fd_ = -1;
  int nvrtc_scratch_fd_ = -1;
  std::jthread prefault_;
};

}  // namespace preheat
