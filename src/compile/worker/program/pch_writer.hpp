// Watches NVRTC write a PCH, to learn the layout of the file.
#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>

#include "util/fd.hpp"

namespace preheat {

/// The stream to which NVRTC writes a PCH. `PchHeap` can read a PCH ahead only if it knows where in the file the image
/// of the heap starts, and the format is undocumented. The stream is unbuffered, so it gets NVRTC's own pointers, and a
/// write from an address inside the heap gives that offset away. It also notes any write that fails.
class PchWriter {
 public:
  PchWriter(const std::string& path, std::uintptr_t heap_address, std::uint64_t heap_size);
  PchWriter(const PchWriter&) = delete;
  PchWriter& operator=(const PchWriter&) = delete;
  ~PchWriter() = default;

  /// Returns null if the file could not be created. The stream must be closed before this object is destroyed.
  FILE* open();

  [[nodiscard]] bool failed() const { return failed_; }
  /// Returns the file offset of the heap's first byte, or nothing if the heap was not written contiguously.
  [[nodiscard]] std::optional<std::uint64_t> head() const { return in_one_piece_ ? head_ : std::nullopt; }

 private:
  static ssize_t write(void* cookie, const char* data, std::size_t size);
  static int seek(void* cookie, off64_t* offset, int whence);

  Fd fd_;
  std::uintptr_t heap_address_;
  std::uint64_t heap_size_;
  std::uint64_t position_ = 0;
  std::optional<std::uint64_t> head_;
  bool in_one_piece_ = true;
  bool failed_;
};

}  // namespace preheat
