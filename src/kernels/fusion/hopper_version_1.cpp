// The schedules of the kernels of "hopper 1", which packs from earlier releases hold. Nothing here may change: a tuning
// in such a pack is known by the list of schedules that it compared, in this order.
#include <cmath>

#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/hopper_heuristic.hpp"
#include "kernels/fusion/hopper_layout.hpp"
#include "kernels/fusion/tma.hpp"

namespace preheat::fusion {
namespace {

/// Predicts such a kernel's running time, in microseconds. A tile's constants are for 128x256, and scale with its size.
double time_of_version_1(const Problem& problem, const Schedule& schedule, int sm_count) {
  const auto overlap = [](double x, double y) { return std::sqrt(std::sqrt(x * x * x * x + y * y * y * y)); };
  const std::int64_t row_bytes = problem.k * size_of(problem.a.dtype);
  double bytes_per_element = 0;
  for (const StagedTensor& staged : staged_tensors(problem)) bytes_per_element += staged.row_bytes(2) / 2.0;
  const double dram_time = static_cast<double>(problem.batch) / 2.4e6 *
                           (static_cast<double>(problem.m + problem.n) * static_cast<double>(row_bytes) +
                            static_cast<double>(problem.m * problem.n) * bytes_per_element);

  const auto [m, n] = schedule.tile;
  const int blocks = schedule.cluster.m * schedule.cluster.n;
  const double waves = static_cast<double>(count_cluster_tiles(problem, schedule)) / std::max(sm_count / blocks, 1);
  const double relative_area = m * n / (128.0 * 256);
  const double mma_time = 0.64 * relative_area * (!promotes(problem) ? 1 : schedule.ping_pong ? 1.8 : 1.1);
  const double rows_from_l2 = std::min<double>(m, static_cast<double>(problem.m)) / schedule.cluster.n +
                              static_cast<double>(n) / schedule.cluster.m;
  const double load_time = (0.27 * rows_from_l2 * std::min(waves, 1.0) + 0.1 * (m + n)) / (128 + 256) + 0.09;
  const double mainloop_time =
      static_cast<double>(ceil_div(row_bytes, device::hopper_tile_k_bytes)) * overlap(mma_time, load_time);
  const double epilogue_time =
      relative_area * (1.1 + 0.9 * std::max(bytes_per_element - 2, 0.0) + 0.2 * problem.lowered->cost);
  const double sm_time =
      schedule.ping_pong
          ? std::ceil(waves) * std::max(mainloop_time, mainloop_time / 2 + epilogue_time) + 2 * epilogue_time
          : std::ceil(waves) * (mainloop_time + epilogue_time);
  return overlap(sm_time, dram_time) + (blocks - 1) * 1.5;
}

}  // namespace

std::vector<Schedule> hopper_version_1_schedules(const Problem& problem, int sm_count) {
  std::vector<Schedule> schedules;
  if (!problem.extension().empty()) return schedules;
  for (const Extent tile : {Extent{128, 256}, {128, 192}, {128, 128}, {128, 64}, {64, 128}, {64, 64}, {64, 32}}) {
    const bool ping_pong = tile.m == 64 || (tile.n == 192 && fits_tall_ping_pong(problem, tile));
    Schedule schedule{.tile = tile, .ping_pong = ping_pong, .version = 1};
    schedule.stages = HopperLayout(problem, schedule).max_stages();
    if (schedule.stages < 2 || (tile.n % 64 != 0 && !is_k_major(problem.b))) continue;
    for (const Extent cluster : {Extent{1, 1}, Extent{2, 1}, Extent{1, 2}}) {
      schedule.cluster = cluster;
      schedule.group = 2048 / (tile.m * cluster.m);
      schedule.predicted_time = time_of_version_1(problem, schedule, sm_count);
      schedules.push_back(schedule);
    }
  }
  sort_by_time(schedules);
  return schedules;
}

}  // namespace preheat::fusion
