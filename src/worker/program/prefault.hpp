#pragma once

#include <span>
#include <thread>
#include <vector>

namespace preheat {

/// Has the kernel allocate and clear pages in the background, ahead of their first use. It changes no byte, so the
/// memory may be used meanwhile.
///
/// Clearing pages is about half of the cost of reading a PCH, and most of it in a virtual machine that hands its free
/// memory back to the host.
class Prefault {
 public:
  /// Works through the ranges in order, on up to `threads` threads. Destruction stops it.
  Prefault(std::vector<std::span<char>> ranges, int threads);

 private:
  std::jthread thread_;
};

/// Makes malloc's arena at least `bytes` larger, and returns the new part, whose pages are untouched.
std::span<char> grow_malloc_arena(std::size_t bytes);

}  // namespace preheat
