#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace preheat {

/// Something that takes room in the cache directory.
struct Occupant {
  double age = 0;  ///< Seconds since its last use.
  std::uint64_t size = 0;
  std::function<void()> remove;
  /// It was stored on the chance that it is wanted again, and has not been yet. It never pushes out one that is not so.
  bool speculative = false;
};

inline std::uint64_t total_size(const std::vector<Occupant>& occupants) {
  std::uint64_t total = 0;
  for (const Occupant& occupant : occupants) total += occupant.size;
  return total;
}

inline std::uint64_t speculative_size(const std::vector<Occupant>& occupants) {
  std::uint64_t total = 0;
  for (const Occupant& occupant : occupants) total += occupant.speculative ? occupant.size : 0;
  return total;
}

/// Removes the speculative and then the others, the least recently used first, until the rest fit in `cap`. The last
/// `spared` in that order stay in any case.
inline void evict_oldest(std::vector<Occupant> occupants, std::uint64_t cap, std::size_t spared = 0) {
  std::ranges::sort(occupants, {}, [](const Occupant& each) { return std::pair(each.speculative, each.age); });
  for (std::uint64_t total = total_size(occupants); occupants.size() > spared && (total > cap || cap == 0);
       occupants.pop_back()) {
    total -= occupants.back().size;
    occupants.back().remove();
  }
}

}  // namespace preheat
