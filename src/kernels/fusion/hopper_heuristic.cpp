// Enumerates the Hopper kernel's schedules, and ranks them by a model of their time.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include <preheat/device/fusion/parameters.h>

#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/hopper_layout.hpp"

namespace preheat::fusion {
namespace {

/// Packs hold a kernel for each, so none may be added that the heuristic would prefer.
constexpr std::array<Extent, 7> all_tiles{
    {{128, 256}, {128, 192}, {128, 128}, {128, 64}, {64, 128}, {64, 64}, {64, 32}}};

/// A tile of 64 rows cannot be halved. 128x192 is the largest that fits one warpgroup's registers, and only with a
/// modest epilogue and no partial sums.
bool takes_turns(const Problem& problem, Extent tile) {
  if (tile != Extent{128, 192}) return tile.m == 64;
  const auto wide = std::ranges::count_if(
      problem.loads, [](const Tensor& load) { return load.access() == Access::row || load.access() == Access::whole; });
  return !promotes(problem) && problem.form->cost <= 40 && wide + std::ssize(problem.stores) <= 4;
}

/// The time of two things that overlap, though not wholly.
double overlapped(double x, double y) { return std::sqrt(std::sqrt(x * x * x * x + y * y * y * y)); }

/// In microseconds. The constants are fitted to an H100, over 31 shapes with four kinds of fusion on each; there its
/// choice was within 1% of the best on average, and 7% at worst. Those for a tile are of 128x256.
class Model {
 public:
  Model(const Problem& problem, int sms) : problem_(problem), sms_(sms) {
    const std::int64_t row_bytes = problem.k * size_of(problem.a.dtype);
    steps_ = static_cast<double>(ceil_div(row_bytes, device::hopper_row_bytes));
    double bytes_each = 0;
    for (const Staged& staged : staged_tensors(problem)) bytes_each += staged.bytes(2) / 2.0;
    epilogue_ = 1.1 + 0.9 * std::max(bytes_each - 2, 0.0) + 0.2 * problem.form->cost;
    constexpr double bytes_in_a_microsecond = 2.4e6;
    memory_ = static_cast<double>(problem.batch) / bytes_in_a_microsecond *
              (static_cast<double>(problem.m + problem.n) * static_cast<double>(row_bytes) +
               static_cast<double>(problem.m * problem.n) * bytes_each);
  }

  [[nodiscard]] double time_of(const Schedule& schedule) const {
    const auto [m, n] = schedule.tile;
    const int blocks = schedule.cluster.m * schedule.cluster.n;
    const double waves = static_cast<double>(count_clusters(problem_, schedule)) / std::max(sms_ / blocks, 1);
    const double area = m * n / (128.0 * 256);
    // While one warpgroup adds up partial sums, only another can keep the tensor cores busy.
    const double multiply = 0.64 * area * (!promotes(problem_) ? 1 : schedule.pingpong ? 1.8 : 1.1);
    const double from_l2 = std::min<double>(m, static_cast<double>(problem_.m)) / schedule.cluster.n +
                           static_cast<double>(n) / schedule.cluster.m;
    const double feed = (0.27 * from_l2 * std::min(waves, 1.0) + 0.1 * (m + n)) / (128 + 256) + 0.09;
    const double loop = steps_ * overlapped(multiply, feed);
    const double epilogue = area * epilogue_;
    const double all = schedule.pingpong ? std::ceil(waves) * std::max(loop, loop / 2 + epilogue) + 2 * epilogue
                                         : std::ceil(waves) * (loop + epilogue);
    constexpr double to_start_clusters = 1.5;
    return overlapped(all, memory_) + (blocks - 1) * to_start_clusters;
  }

 private:
  const Problem& problem_;
  int sms_;
  double steps_;
  double epilogue_;
  double memory_;
};

}  // namespace

std::vector<Schedule> hopper_tiles(const Problem& problem) {
  std::vector<Schedule> tiles;
  for (const Extent tile : all_tiles) {
    if (tile.n % 64 != 0 && !is_along_k(problem.b)) continue;
    Schedule schedule{.tile = tile, .pingpong = takes_turns(problem, tile)};
    schedule.stages = HopperLayout(problem, schedule).most_stages;
    if (schedule.stages >= 2) tiles.push_back(schedule);
  }
  return tiles;
}

std::vector<Schedule> hopper_schedules(const Problem& problem, int sms) {
  const Model model(problem, sms);
  std::multimap<double, Schedule> ranked;
  for (Schedule schedule : hopper_tiles(problem)) {
    for (const Extent cluster : {Extent{1, 1}, Extent{2, 1}, Extent{1, 2}}) {
      schedule.cluster = cluster;
      constexpr int rows_in_band = 2048;  // The tiles in flight then cover about a square.
      schedule.group = rows_in_band / (schedule.tile.m * cluster.m);
      ranked.emplace(model.time_of(schedule), schedule);
    }
  }
  std::vector<Schedule> schedules(ranked.size());
  std::ranges::transform(ranked, schedules.begin(), [](const auto& each) { return each.second; });
  return schedules;
}

}  // namespace preheat::fusion
