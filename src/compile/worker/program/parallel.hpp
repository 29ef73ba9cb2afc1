// A parallel loop for reading and scanning PCH files. Its threads last for one loop only, because workers fork.
#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace preheat {

/// Returns how many threads to use. The work is bound by memory bandwidth, which 8 threads saturate.
inline int useful_threads() {
  cpu_set_t mask;
  return ::sched_getaffinity(0, sizeof mask, &mask) == 0 ? std::min(CPU_COUNT(&mask), 8) : 1;
}

/// Calls `work(i)` for each i below `count`, on up to `useful_threads()` threads, and returns when all are done.
template <class Work>
void parallel_for(std::size_t count, const Work& work) {
  std::atomic<std::size_t> next{0};
  const auto drain = [&] {
    for (std::size_t i = next++; i < count; i = next++) work(i);
  };
  const int threads = useful_threads();
  std::vector<std::jthread> helpers;
  try {
    for (int i = 1; i < threads && std::cmp_less(i, count); ++i) helpers.emplace_back(drain);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work
  }
  drain();
}

}  // namespace preheat
