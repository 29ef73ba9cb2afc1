#include "worker/program/prefault.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

#include "worker/program/parallel.hpp"
#include "worker/program/pch_image.hpp"

namespace preheat {
namespace {

/// MADV_POPULATE_WRITE, which older headers lack. Kernels before 5.14 refuse it, and pages then come at first use.
constexpr int populate_write = 23;

void populate(std::span<char> range, const std::stop_token& stop, int threads) {
  const auto begin = reinterpret_cast<std::uintptr_t>(range.data());
  range = range.subspan(std::min(range.size(), (image_unit - (begin % image_unit)) % image_unit));
  const auto one_unit = [&](std::size_t unit) {
    if (!stop.stop_requested()) ::madvise(&range[unit * image_unit], image_unit, populate_write);
  };
  parallel_for(range.size() / image_unit, one_unit, threads);
}

}  // namespace

Prefault::Prefault(std::vector<std::span<char>> ranges, int threads) {
  if (threads < 1) return;
  try {
    thread_ = std::jthread([ranges = std::move(ranges), threads](const std::stop_token& stop) {
      for (const std::span<char> range : ranges) populate(range, stop, threads);
    });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the pages then come at first use
  }
}

// A worker's malloc takes a block of this size from the top of its arena, and keeps it there once it is freed; see
// `malloc_tuning` in worker/launcher.cpp.
std::span<char> grow_malloc_arena(std::size_t bytes) {
  char* const before = static_cast<char*>(::sbrk(0));
  void* volatile block = std::malloc(bytes);
  std::free(block);
  char* const after = static_cast<char*>(::sbrk(0));
  return after > before ? std::span(before, after) : std::span<char>();
}

}  // namespace preheat
