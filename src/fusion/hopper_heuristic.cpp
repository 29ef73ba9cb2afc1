// Enumerates the Hopper kernel's schedules, and ranks them by a model of their time.
#include <algorithm>
#include <array>

#include "fusion/hopper_layout.hpp"

namespace preheat::fusion {
namespace {

constexpr std::array<Schedule, 13> all_tiles{{
    {.tile = {128, 256}},
    {.tile = {256, 128}},
    {.tile = {128, 192}},
    {.tile = {128, 128}},
    {.tile = {128, 64}},
    {.tile = {128, 128}, .pingpong = true},
    {.tile = {128, 192}, .pingpong = true},
    {.tile = {128, 64}, .pingpong = true},
    {.tile = {64, 256}, .pingpong = true},
    {.tile = {64, 128}, .pingpong = true},
    {.tile = {64, 64}, .pingpong = true},
    {.tile = {64, 32}, .pingpong = true},
    {.tile = {128, 32}},
}};

bool suits(const Problem& problem, const Schedule& schedule) {
  if (schedule.tile.n % 64 != 0 && !is_along_k(problem.b)) return false;
  if (promotes(problem) && schedule.pingpong && schedule.tile.m * schedule.tile.n > 128 * 128) return false;
  return problem.m != 1 || schedule.tile.m == 64;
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
  for (Schedule schedule : all_tiles) {
    if (!suits(problem, schedule)) continue;
    schedule.stages = HopperLayout(problem, schedule.tile).most_stages;
    if (schedule.stages >= 2) tiles.push_back(schedule);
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
