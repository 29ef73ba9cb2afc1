#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>

#include "util/fd.hpp"

namespace preheat {

/// The stream that NVRTC writes a PCH to. It sees which bytes come from the heap, and so where the heap's image lies.
class PchWriter {
 public:
  PchWriter(const std::string& path, std::uintptr_t heap_address, std::uint64_t heap_size);
  PchWriter(const PchWriter&) = delete;
  PchWriter& operator=(const PchWriter&) = delete;
  ~PchWriter() = default;

  /// Null if the file could not be made. The stream must be closed before this object goes.
  FILE* open();

  [[nodiscard]] bool failed() const { return failed_; }
  /// Where in the file the heap's first byte lies, if the heap is there in one piece.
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
