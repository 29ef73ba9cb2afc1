// A kernel runs in waves of as many blocks as fit on the GPU. In a wave, a k-tile takes as long as the slowest of
// several things that overlap: the tensor cores, the power, the L2 cache, DRAM, and the latency of the mainloop and of
// the ring. Each tile then has an epilogue, and the kernel a fixed cost.
//
// All times are in microseconds, and a tile's are for 128x256 and scale with its area. The constants are fitted to what
// bench/gemm_sweep.py measures on an H100, and docs/performance.md says how well they choose.
#include "kernels/fusion/hopper_cost_model.hpp"

#include <array>
#include <cmath>

#include "kernels/fusion/hopper_layout.hpp"

namespace preheat::fusion {
namespace {

// What can limit a k-tile.
constexpr double mma_time = 0.571;
constexpr double promotion_time = 0.144;     ///< What FP8's promotion adds to that, with two consumer groups.
constexpr double power_limited_time = 0.36;  ///< This grows with the number of busy SMs, since the clock then drops.
constexpr double loop_latency = 0.097;       ///< The least that a k-tile takes with one consumer group.
constexpr double promotion_latency = 0.07;   ///< What promotion adds to that, and again for every 128 columns.
constexpr double ring_latency = 1.269;       ///< The time from releasing a stage until it is full again.
constexpr double l2_bytes_per_microsecond = 12.63e6;
constexpr double dram_bytes_per_microsecond = 3.04e6;
/// An operand costs this much more of DRAM's time if several blocks load it, and not by multicast.
constexpr double duplicate_loads = 0.08;

// What each tile costs besides.
constexpr double plain_epilogue_time = 1.3;
constexpr double time_per_staged_byte = 0.9;  ///< For each byte of an element beyond the two of a plain output.
constexpr double time_per_instruction = 0.2;
/// The arithmetic of an unrolled epilogue takes this share of that time, since its subtiles overlap.
constexpr double unrolled_share = 0.6;
constexpr double split_latency = 1.367;
constexpr double split_transfer_time = 3.015;

// What each kernel costs once.
constexpr double launch_time = 2.376;
constexpr double drain_time = 1.612;  ///< Nothing overlaps the last tile's stores.
constexpr double multicast_launch_time = 0.305;
constexpr double shared_sm_time = 0.485;  ///< Where two blocks fit, two may land on one SM while others stay idle.
/// What is saved if the next such kernel finds room on the GPU while this one runs, and can get ready there.
constexpr double early_launch_saving = 1.184;

/// Returns the time of activities that overlap imperfectly: their 4-norm, a little more than the longest.
double overlapped(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

/// Returns how many SMs clusters of this size can use. A cluster must lie within one GPC, and GPCs differ in size, so
/// larger clusters leave some SMs over. These are the figures of an H100 with 132.
int usable_sms(int cluster_size, int sm_count) {
  constexpr std::array of_132{132, 132, 117, 120, 110, 102, 105, 120};
  return std::max(sm_count * of_132.at(static_cast<std::size_t>(cluster_size - 1)) / 132, 1);
}

}  // namespace

int resident_clusters(int cluster_size, int blocks_per_sm, int sm_count) {
  return std::max(usable_sms(cluster_size, sm_count) * blocks_per_sm / cluster_size, 1);
}

HopperCostModel::HopperCostModel(const Problem& problem, int sm_count)
    : problem_(problem), sm_count_(sm_count), k_tiles_(static_cast<double>(hopper_k_tiles(problem))) {
  constexpr int some_columns = 128;
  for (const StagedTensor& staged : staged_tensors(problem))
    bytes_per_element_ += staged.row_bytes(some_columns) / static_cast<double>(some_columns);
  // Only the GPU knows the groups' sizes, so each row is taken to fall into a group at random.
  const auto groups = static_cast<double>(problem.groups);
  if (groups > 0) groups_with_rows_ = groups * (1 - std::exp(-static_cast<double>(problem.m) / groups));
}

double HopperCostModel::cluster_tiles(const Schedule& schedule) const {
  if (!problem_.offsets) return static_cast<double>(count_cluster_tiles(problem_, schedule));
  const double whole_rows = static_cast<double>(problem_.m) / (schedule.tile.m * schedule.cluster.m);
  const auto columns =
      ceil_div(problem_.n * problem_.accumulators(), std::int64_t{schedule.tile.n} * schedule.cluster.n);
  return std::ceil(std::max(groups_with_rows_, whole_rows + groups_with_rows_ / 2) * static_cast<double>(columns));
}

double HopperCostModel::dram_time(const Schedule& schedule) const {
  const auto m = static_cast<double>(problem_.m);
  const auto n = static_cast<double>(problem_.n);
  const bool reloads_b = schedule.cluster.m == 1 && m > groups_with_rows_ * schedule.tile.m;
  const double lines = m * (schedule.cluster.n == 1 ? 1 + duplicate_loads : 1) +
                       n * problem_.accumulators() * groups_with_rows_ * (reloads_b ? 1 + duplicate_loads : 1);
  return static_cast<double>(problem_.batch) / dram_bytes_per_microsecond *
         (lines * k_tiles_ * device::hopper_tile_k_bytes + m * n * bytes_per_element_);
}

double HopperCostModel::time_of(const Schedule& schedule) const {
  if (problem_.is_empty()) return 0;
  const auto [m, n] = schedule.tile;
  const HopperLayout layout(problem_, schedule);
  const int size = schedule.cluster.m * schedule.cluster.n * schedule.split;
  const int blocks_per_sm = layout.blocks_per_sm(schedule.stages);
  const double sms = usable_sms(size, sm_count_);
  const double blocks = cluster_tiles(schedule) * size;
  const double resident = resident_clusters(size, blocks_per_sm, sm_count_) * size;
  const double earlier_waves = std::ceil(blocks / resident) - 1;

  const double area = m * n / (128.0 * 256);
  const double result_area = area / problem_.accumulators();
  const bool is_single = layout.consumer_groups == 1;
  const double mma = mma_time * area + (promotes(problem_) && !is_single ? promotion_time : 0);
  const double latency = is_single ? loop_latency + (promotes(problem_) ? promotion_latency * (1 + n / 128.0) : 0) : 0;
  // Multicasting A gains nothing here, because the L2 cache merges the requests of neighbouring SMs for it anyway.
  const double l2 = (layout.a_rows + static_cast<double>(n) / schedule.cluster.m) * device::hopper_tile_k_bytes /
                    l2_bytes_per_microsecond;
  const double dram = dram_time(schedule) / (blocks * k_tiles_ / schedule.split);
  const double arithmetic =
      time_per_instruction * problem_.lowered->cost * (layout.unroll_subtiles ? unrolled_share : 1);
  const double epilogue =
      result_area * (plain_epilogue_time + arithmetic + time_per_staged_byte * std::max(bytes_per_element_ - 2, 0.0));
  const double exchange = schedule.split == 1 ? 0 : split_latency + split_transfer_time * area * layout.a_rows / m;
  const auto wave = [&](double active) {
    const double mainloop =
        std::ceil(k_tiles_ / schedule.split) *
        overlapped({mma * std::ceil(active / sms), power_limited_time * area * active / std::max(sm_count_, 1), latency,
                    ring_latency / schedule.stages, active * l2, active * dram});
    // In ping-pong, one group's epilogue runs during the other's mainloop.
    return schedule.ping_pong ? std::max(mainloop, mainloop / 2 + epilogue) : mainloop + epilogue + exchange;
  };
  const double once = launch_time + drain_time * result_area + (schedule.ping_pong ? 2 * epilogue : 0) +
                      (size > schedule.split ? multicast_launch_time : 0) + (blocks_per_sm == 2 ? shared_sm_time : 0) -
                      (2 * blocks <= sms * blocks_per_sm ? early_launch_saving : 0);
  return once + earlier_waves * wave(resident) + wave(blocks - earlier_waves * resident);
}

}  // namespace preheat::fusion
