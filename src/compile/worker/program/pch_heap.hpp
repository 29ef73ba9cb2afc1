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

/// NVRTC's PCH heap, and the PCH that is to go into it.
///
/// NVRTC reserves the heap with one anonymous mapping, and then maps into it, 64 KiB at a time, either the zeros of a
/// scratch file or a part of a PCH. A PCH is good wherever the heap has the same address. A pinned heap has a fixed
/// address, and is one run of huge pages for good: those thousands of mappings and their page faults, half of a
/// compile, become one parallel read, which is mostly done before the task comes.
///
/// A heap that is not pinned is left to NVRTC, and its PCH is only verified.
class PchHeap {
 public:
  /// False if the heap is to be pinned and cannot be.
  bool reserve(std::uint64_t size, bool pin);
  [[nodiscard]] std::uintptr_t address() const { return address_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] bool owns(const void* address) const;

  /// Starts to verify and read `file` in the background, unless that is done or under way.
  void load(const PchFile& file);
  /// Waits for that. False if the file is missing, damaged or not private.
  bool loaded();
  /// NVRTC cannot be turned back once it has read a PCH's head. If the image then proves damaged, `give_up` is called
  /// in the midst of the compile, and must end the process.
  void on_late_damage(std::function<void()> give_up) { give_up_ = std::move(give_up); }
  /// Called before and after a compile that may use the heap.
  void begin_compile(bool uses_pch);
  void end_compile();
  /// The part of a pinned heap that the current or last compile has mapped.
  [[nodiscard]] std::string_view contents() const { return {pinned_.data(), mapped_until_}; }

  // NVRTC's calls.
  FILE* open_pch();
  int stat_pch(struct stat& status) const;
  static bool is_scratch(const std::string& path);
  FILE* open_scratch(const char* mode);
  /// Null if the real mmap should do it.
  void* map(void* address, std::size_t size, int fd, std::uint64_t offset);
  void note_mapping(void* address, std::size_t size);

 private:
  [[nodiscard]] std::uint64_t current_stamp() const;
  void prefault_for_compile();

  std::uint64_t size_ = 0;
  std::uintptr_t address_ = 0;
  std::span<char> pinned_;
  std::uint64_t dirty_until_ = 0;  ///< Beyond it, the heap is still zeros.
  std::uint64_t intact_from_ = 0;  ///< From here to `read_ahead_`, the heap holds the image as it was read.
  std::uint64_t read_ahead_ = 0;
  std::uint64_t mapped_until_ = 0;

  PchFile file_;
  Fd fd_;
  std::uint64_t stamp_ = 0;  ///< Of the file, when it was verified.
  bool fresh_ = false;       ///< No compile has touched the heap since `loading_` began.
  std::function<void()> give_up_;
  bool head_intact_ = false;
  std::shared_future<bool> loading_;
  int pch_stream_ = -1;
  int scratch_stream_ = -1;
  std::jthread prefault_;
};

}  // namespace preheat
