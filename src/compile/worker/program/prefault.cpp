#include "compile/worker/program/prefault.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <system_error>

#include "compile/worker/program/pch_image.hpp"

namespace preheat {
namespace {

/// MADV_POPULATE_WRITE, which older headers lack. Kernels before 5.14 refuse it, and then fault pages in on first use.
constexpr int populate_write = 23;

void populate(std::span<char> range) {
  const std::size_t first =
      (huge_page_bytes - (reinterpret_cast<std::uintptr_t>(range.data()) % huge_page_bytes)) % huge_page_bytes;
  for (std::size_t at = first; at + huge_page_bytes <= range.size(); at += huge_page_bytes)
    ::madvise(&range[at], huge_page_bytes, populate_write);
}

}  // namespace

std::jthread prefault(std::vector<std::span<char>> ranges) {
  try {
    return std::jthread([ranges = std::move(ranges)] { std::ranges::for_each(ranges, populate); });
  } catch (const std::system_error&) {
    return {};  // The pages are then faulted in on first use.
  }
}

// A worker's malloc takes a block of this size from the top of its arena, and keeps it there once it is freed; see
// `malloc_tuning` in compile/worker/launcher.cpp.
std::span<char> grow_malloc_arena(std::size_t bytes) {
  char* const before = static_cast<char*>(::sbrk(0));
  void* volatile block = std::malloc(bytes);
  std::free(block);
  char* const after = static_cast<char*>(::sbrk(0));
  return after > before ? std::span(before, after) : std::span<char>();
}

}  // namespace preheat
