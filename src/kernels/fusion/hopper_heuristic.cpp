#include "kernels/fusion/hopper_heuristic.hpp"

#include <algorithm>
#include <array>

#include "kernels/fusion/hopper_cost_model.hpp"
#include "kernels/fusion/hopper_layout.hpp"
#include "kernels/fusion/tma.hpp"

namespace preheat::fusion {
namespace {

/// With widths in steps of 32, some tile fills nearly all SMs at most sizes.
constexpr std::array<Extent, 12> all_tiles{{{128, 256},
                                            {128, 224},
                                            {128, 192},
                                            {128, 160},
                                            {128, 128},
                                            {128, 96},
                                            {128, 64},
                                            {64, 160},
                                            {64, 128},
                                            {64, 96},
                                            {64, 64},
                                            {64, 32}}};

/// The most blocks that a cluster can have on any GPU.
constexpr int max_cluster_size = 8;

bool takes_tile(const Problem& problem, Extent tile) {
  const int width = tile.n / problem.accumulators();
  // The epilogue works in subtiles of 32 columns, and an MN-major operand is loaded in slabs of 64.
  if (width % (is_k_major(problem.b) ? 32 : 64) != 0) return false;
  return width % fp8_block_size == 0 ||
         !(problem.has_store(Encoding::fp8_block_values) || problem.has_store(Encoding::fp8_block_scales));
}

int band_height(const Problem& problem, const Schedule& schedule, int sm_count) {
  // If all tiles run at once, the order decides only which SM gets which. The L2 cache then serves them best if the
  // clusters that follow each other share the operand that the blocks within one do not.
  if (schedule.cluster.m == 2 && 2 * count_cluster_tiles(problem, schedule) <= sm_count) return 1;
  constexpr int rows_in_band = 2048;  // With this height, the tiles in flight cover roughly a square.
  return rows_in_band / (schedule.tile.m * schedule.cluster.m);
}

/// Adds a kernel's schedules: with each cluster that multicasts, and with each split of K.
void add_launches(const Problem& problem, const Schedule& kernel, int sm_count, std::vector<Schedule>& schedules) {
  const auto add = [&](Extent cluster, int split) {
    Schedule schedule = kernel;
    schedule.cluster = cluster;
    schedule.split = split;
    schedule.group = band_height(problem, schedule, sm_count);
    // A split has a block for each tile and part, and their number must fit a grid.
    if (count_cluster_tiles(problem, schedule) * split > INT32_MAX) return;
    const HopperLayout layout(problem, schedule);
    for (const int blocks_per_sm : {1, 2}) {
      schedule.stages = layout.max_stages(blocks_per_sm);
      if (schedule.stages >= 2) schedules.push_back(schedule);
    }
  };
  for (const Extent cluster : {Extent{1, 1}, {2, 1}, {1, 2}}) add(cluster, 1);
  if (kernel.ping_pong) return;
  for (int split = 2; split <= std::min<std::int64_t>(max_cluster_size, hopper_k_tiles(problem)); ++split)
    add({1, 1}, split);
}

}  // namespace

bool fits_tall_ping_pong(const Problem& problem, Extent tile) {
  if (tile.m != 128 || tile.n < 128 || tile.n > 192 || promotes(problem)) return false;
  if (tile.n < 192) return true;
  const auto wide_loads = std::ranges::count_if(problem.loads, [](const Tensor& load) {
    return load.broadcast() == Broadcast::row || load.broadcast() == Broadcast::none;
  });
  return problem.lowered->cost <= 40 && wide_loads + std::ssize(problem.stores) <= 4;
}

std::vector<Schedule> hopper_tiles(const Problem& problem) {
  std::vector<Schedule> tiles;
  const auto add = [&](Extent tile, bool ping_pong) {
    Schedule schedule{.tile = tile, .group = 1, .ping_pong = ping_pong};
    schedule.stages = HopperLayout(problem, schedule).max_stages();
    if (schedule.stages >= 2) tiles.push_back(schedule);
  };
  for (const Extent tile : all_tiles) {
    if (!takes_tile(problem, tile)) continue;
    add(tile, false);
    if (fits_tall_ping_pong(problem, tile)) add(tile, true);
  }
  return tiles;
}

std::vector<Schedule> hopper_schedules(const Problem& problem, int sm_count, bool others) {
  std::vector<Schedule> schedules;
  for (const Schedule& kernel : hopper_tiles(problem)) add_launches(problem, kernel, sm_count, schedules);
  // Ping-pong hides one tile's epilogue behind the next one's mainloop, so it pays only if an SM has several tiles.
  std::erase_if(schedules, [&](const Schedule& schedule) {
    const bool has_waves = count_cluster_tiles(problem, schedule) * schedule.cluster.m * schedule.cluster.n > sm_count;
    return others !=
           (schedule.split == 1 && fits_tall_ping_pong(problem, schedule.tile) && schedule.ping_pong != has_waves);
  });
  const HopperCostModel model(problem, sm_count);
  for (Schedule& schedule : schedules) schedule.predicted_time = model.time_of(schedule);
  sort_by_time(schedules);
  // A tall tile gains nothing if its second warp group has no rows, so it never comes first then.
  const auto low = std::ranges::find(schedules, 64, [](const Schedule& each) { return each.tile.m; });
  if (problem.m <= 64 && low != schedules.end()) std::rotate(schedules.begin(), low, low + 1);
  return schedules;
}

}  // namespace preheat::fusion
