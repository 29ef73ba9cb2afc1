// The eviction policy of the cache directory. Results and PCH files share one size limit, so both are listed as
// `EvictionCandidate`s and evicted by the same rule.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace preheat {

/// A file or a directory that counts toward the cache's size limit, and can be evicted.
struct EvictionCandidate {
  double age = 0;  ///< The seconds since its last use.
  std::uint64_t size = 0;
  std::function<void()> remove;
  /// True if it was stored in the hope of a reuse that has not come yet, as a new PCH is. These are evicted first. With
  /// plain LRU, a few large PCH files that nobody wants again would push out thousands of useful results.
  bool speculative = false;
};

inline std::uint64_t total_size(const std::vector<EvictionCandidate>& candidates) {
  std::uint64_t total = 0;
  for (const EvictionCandidate& candidate : candidates) total += candidate.size;
  return total;
}

inline std::uint64_t speculative_size(const std::vector<EvictionCandidate>& candidates) {
  std::uint64_t total = 0;
  for (const EvictionCandidate& candidate : candidates) total += candidate.speculative ? candidate.size : 0;
  return total;
}

/// Removes candidates until the rest fit in `cap` bytes: first the speculative ones and then the others, and within
/// each group the least recently used first. A `cap` of 0 removes empty ones too. The last `spared` in that order
/// always stay.
inline void evict_oldest(std::vector<EvictionCandidate> candidates, std::uint64_t cap, std::size_t spared = 0) {
  std::ranges::sort(candidates, {},
                    [](const EvictionCandidate& each) { return std::pair(each.speculative, each.age); });
  for (std::uint64_t total = total_size(candidates); candidates.size() > spared && (total > cap || cap == 0);
       candidates.pop_back()) {
    total -= candidates.back().size;
    candidates.back().remove();
  }
}

}  // namespace preheat
