#include "kernels/fusion/hopper_heuristic.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include <preheat/device/fusion/parameters.h>

#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/hopper_layout.hpp"
#include "kernels/fusion/tma.hpp"

namespace preheat::fusion {
namespace {

/// Existing packs hold kernels for these tiles only, and would miss if the heuristic preferred a new one.
constexpr std::array<Extent, 7> all_tiles{
    {{128, 256}, {128, 192}, {128, 128}, {128, 64}, {64, 128}, {64, 64}, {64, 32}}};

/// Returns whether a tile runs with the ping-pong schedule. A tile of 64 rows must, because a WGMMA has 64 rows and two
/// warp groups cannot share it. Of the others only 128x192 does, as the largest whose accumulator fits in one warp
/// group's registers, and only if the epilogue is modest and FP8 promotion does not need registers too.
bool uses_ping_pong(const Problem& problem, Extent tile) {
  if (tile != Extent{128, 192}) return tile.m == 64;
  const auto wide_loads = std::ranges::count_if(problem.loads, [](const Tensor& load) {
    return load.broadcast() == Broadcast::row || load.broadcast() == Broadcast::none;
  });
  return !promotes(problem) && problem.lowered->cost <= 40 && wide_loads + std::ssize(problem.stores) <= 4;
}

/// Returns the time of two activities that overlap imperfectly: their 4-norm, a little more than the longer one.
double overlapped(double x, double y) { return std::sqrt(std::sqrt(x * x * x * x + y * y * y * y)); }

/// Predicts a schedule's running time, in microseconds. A k-tile takes the overlap of its WGMMAs and its loads, a tile
/// takes its k-tiles and its epilogue, and the kernel takes the overlap of its waves of tiles and its traffic to DRAM.
///
/// The constants are fitted to an H100, over 31 shapes with four kinds of fusion on each. There the model's choice was
/// within 1% of the best on average, and 7% at worst. A tile's constants are for 128x256, and scale with its size.
class CostModel {
 public:
  CostModel(const Problem& problem, int sm_count) : problem_(problem), sm_count_(sm_count) {
    const std::int64_t row_bytes = problem.k * size_of(problem.a.dtype);
    k_tiles_ = static_cast<double>(ceil_div(row_bytes, device::hopper_tile_k_bytes));
    double bytes_per_element = 0;
    for (const StagedTensor& staged : staged_tensors(problem)) bytes_per_element += staged.row_bytes(2) / 2.0;
    epilogue_time_ = 1.1 + 0.9 * std::max(bytes_per_element - 2, 0.0) + 0.2 * problem.lowered->cost;
    constexpr double dram_bytes_per_microsecond = 2.4e6;
    dram_time_ = static_cast<double>(problem.batch) / dram_bytes_per_microsecond *
                 (static_cast<double>(problem.m + problem.n) * static_cast<double>(row_bytes) +
                  static_cast<double>(problem.m * problem.n) * bytes_per_element);
  }

  [[nodiscard]] double time_of(const Schedule& schedule) const {
    const auto [m, n] = schedule.tile;
    const int blocks = schedule.cluster.m * schedule.cluster.n;
    const double waves = static_cast<double>(count_cluster_tiles(problem_, schedule)) / std::max(sm_count_ / blocks, 1);
    const double relative_area = m * n / (128.0 * 256);
    // While a warp group promotes FP8 sums, only the other can keep the tensor cores busy, and in ping-pong that one is
    // not in its mainloop.
    const double mma_time = 0.64 * relative_area * (!promotes(problem_) ? 1 : schedule.ping_pong ? 1.8 : 1.1);
    const double rows_from_l2 = std::min<double>(m, static_cast<double>(problem_.m)) / schedule.cluster.n +
                                static_cast<double>(n) / schedule.cluster.m;
    const double load_time = (0.27 * rows_from_l2 * std::min(waves, 1.0) + 0.1 * (m + n)) / (128 + 256) + 0.09;
    const double mainloop_time = k_tiles_ * overlapped(mma_time, load_time);
    const double epilogue_time = relative_area * epilogue_time_;
    const double sm_time =
        schedule.ping_pong
            ? std::ceil(waves) * std::max(mainloop_time, mainloop_time / 2 + epilogue_time) + 2 * epilogue_time
            : std::ceil(waves) * (mainloop_time + epilogue_time);
    constexpr double cluster_launch_time = 1.5;
    return overlapped(sm_time, dram_time_) + (blocks - 1) * cluster_launch_time;
  }

 private:
  const Problem& problem_;
  int sm_count_;
  double k_tiles_;
  double epilogue_time_;
  double dram_time_;
};

}  // namespace

std::vector<Schedule> hopper_tiles(const Problem& problem) {
  std::vector<Schedule> tiles;
  for (const Extent tile : all_tiles) {
    // An MN-major operand is loaded in slabs of 64 rows.
    if (tile.n % 64 != 0 && !is_k_major(problem.b)) continue;
    Schedule schedule{.tile = tile, .ping_pong = uses_ping_pong(problem, tile)};
    schedule.stages = HopperLayout(problem, schedule).max_stages;
    if (schedule.stages >= 2) tiles.push_back(schedule);
  }
  return tiles;
}

std::vector<Schedule> hopper_schedules(const Problem& problem, int sm_count) {
  const CostModel model(problem, sm_count);
  std::multimap<double, Schedule> ranked;
  for (Schedule schedule : hopper_tiles(problem)) {
    for (const Extent cluster : {Extent{1, 1}, Extent{2, 1}, Extent{1, 2}}) {
      schedule.cluster = cluster;
      constexpr int rows_in_band = 2048;  // With this height, the tiles in flight cover roughly a square.
      schedule.group = rows_in_band / (schedule.tile.m * cluster.m);
      ranked.emplace(model.time_of(schedule), schedule);
    }
  }
  std::vector<Schedule> schedules(ranked.size());
  std::ranges::transform(ranked, schedules.begin(), [](const auto& each) { return each.second; });
  return schedules;
}

}  // namespace preheat::fusion
