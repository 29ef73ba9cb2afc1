// Enumerates the Hopper kernel's schedules, and ranks them by a model of their time.
#include <algorithm>
#include <array>

#include "fusion/hopper_layout.hpp"

namespace preheat::fusion {
namespace {

/// Packs hold a kernel for each, so none may be added that the heuristic would prefer.
constexpr std::array<Extent, 7> all_tiles{{{128, 256}, {128, 192}, {128, 128}, {128, 64}, {64, 128}, {64, 64}, {64, 32}}};

bool suits(const Problem& problem, Extent tile) {
  return (tile.n % 64 == 0 || is_along_k(problem.b)) && (problem.m != 1 || tile.m == 64);
}

/// A tile of 64 rows cannot be halved. 128x192 is the largest that fits one warpgroup's registers, and only with a
/// modest epilogue and no partial sums.
bool takes_turns(const Problem& problem, Extent tile) {
  if (tile != Extent{128, 192}) return tile.m == 64;
  const auto wide = std::ranges::count_if(problem.loads, [](const Tensor& load) {
    return load.access() == Access::row || load.access() == Access::whole;
  });
  return !promotes(problem) && problem.form->steps.size() <= 24 && wide + std::ssize(problem.stores) <= 4;
}

double estimate(const Problem& problem, const Schedule& schedule, int sms) {
  const auto [m, n] = schedule.tile;
  const std::int64_t clusters = count_clusters(problem, schedule);
  const int size = schedule.cluster.m * schedule.cluster.n;
  const auto waves = static_cast<double>(ceil_div(clusters, std::max(sms / size, 1)));
  const double step = m * n / 32.0 + (m / schedule.cluster.n + n / schedule.cluster.m) * 1.0;
  return waves * step;
}

}  // namespace

std::vector<Schedule> hopper_tiles(const Problem& problem) {
  std::vector<Schedule> tiles;
  for (const Extent tile : all_tiles) {
    const int stages = suits(problem, tile) ? HopperLayout(problem, tile).most_stages : 0;
    if (stages >= 2) tiles.push_back({.tile = tile, .stages = stages, .pingpong = takes_turns(problem, tile)});
  }
  return tiles;
}

std::vector<Schedule> hopper_schedules(const Problem& problem, int sms) {
  std::vector<std::pair<double, Schedule>> ranked;
  for (Schedule schedule : hopper_tiles(problem)) {
    for (const Extent cluster : {Extent{1, 1}, Extent{2, 1}, Extent{1, 2}}) {
      schedule.cluster = cluster;
      schedule.group = 2048 / (schedule.tile.m * cluster.m);
      ranked.emplace_back(estimate(problem, schedule, sms), schedule);
    }
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& each) { return each.first; });
  std::vector<Schedule> schedules(ranked.size());
  std::ranges::transform(ranked, schedules.begin(), [](const auto& each) { return each.second; });
  return schedules;
}

}  // namespace preheat::fusion
