#include "kernels/fusion/hopper_layout.hpp"

#include <algorithm>

#include <preheat/device/fusion/parameters.h>

#include "cuda/types/dtypes.hpp"

namespace preheat::fusion {

int StagedTensor::row_bytes(int values) const {
  return tensor->dtype == Dtype::float4_e2m1fn_x2 ? values / 2 : values * static_cast<int>(size_of(tensor->dtype));
}

int StagedTensor::subtile_bytes(int subtile_n) const {
  return std::max(1024, device::hopper_warp_rows * row_bytes(subtile_n));
}

std::vector<StagedTensor> staged_tensors(const Problem& problem) {
  std::vector<StagedTensor> staged;
  for (const Tensor& load : problem.loads) {
    if (load.broadcast() == Broadcast::none) staged.push_back({&load, problem.n, false});
  }
  for (std::size_t i = 0; i < problem.stores.size(); ++i) {
    const Encoding encoding = problem.lowered->outputs[i].encoding;
    if (encoding == Encoding::plain || encoding == Encoding::nvfp4_values)
      staged.push_back({&problem.stores[i], problem.store_columns(i), true});
  }
  return staged;
}

HopperLayout::HopperLayout(const Problem& problem, const Schedule& schedule)
    : stage_bytes((schedule.tile.m + schedule.tile.n) * device::hopper_tile_k_bytes) {
  // Unrolling the loop over subtiles gains only 1% and multiplies the code to compile, so only cheap epilogues get it.
  // The limit is higher when a thread has 192 accumulator registers: unrolled code frees those as it goes, which makes
  // room for wide subtiles.
  const bool short_of_registers = schedule.ping_pong && schedule.tile.m * schedule.tile.n > 128 * 128;
  unroll_subtiles = problem.lowered->cost <= (short_of_registers ? 10 : 2);
  const std::vector<StagedTensor> staged = staged_tensors(problem);
  const auto stages_that_fit = [&] {
    const int room = static_cast<int>(Target{90, {}}.max_shared_bytes()) - shared_bytes(0);
    return std::min(room / stage_bytes, device::hopper_max_stages);
  };
  const auto use_subtile_n = [&](int columns) {
    subtile_n = columns;
    load_bytes = store_bytes = 0;
    for (const StagedTensor& each : staged) (each.is_store ? store_bytes : load_bytes) += each.subtile_bytes(subtile_n);
    max_stages = stages_that_fit();
  };
  // Subtiles of 64 columns synchronise half as often as those of 32. They need registers and shared memory to spare, an
  // epilogue that is quick to compile, and rows no longer than TMA's widest swizzle.
  constexpr int enough_stages = 4;
  constexpr std::size_t max_wide_tensors = 4;
  constexpr int max_wide_cost = 20;
  use_subtile_n(64);
  const auto row_vectors =
      static_cast<std::size_t>(std::ranges::count(problem.loads, Broadcast::row, &Tensor::broadcast));
  if (schedule.tile.n % subtile_n != 0 || (short_of_registers && !unroll_subtiles) ||
      problem.lowered->cost > max_wide_cost || max_stages < enough_stages ||
      staged.size() + row_vectors > max_wide_tensors || std::ranges::any_of(staged, [&](const StagedTensor& each) {
        return each.row_bytes(subtile_n) > device::hopper_tile_k_bytes;
      }))
    use_subtile_n(32);

  // Memory that is too little for another stage goes to more buffers for the epilogue.
  constexpr int max_buffers = 4;
  const auto deepen = [&](int& buffers) {
    if (++buffers; stages_that_fit() < max_stages) --buffers;
  };
  for (int round = 1; round < max_buffers; ++round) {
    if (load_bytes != 0) deepen(load_buffers);
    deepen(store_buffers);
  }
}

int HopperLayout::shared_bytes(int stages) const {
  return device::hopper_barrier_bytes + stages * stage_bytes +
         device::hopper_consumer_warps * (load_buffers * load_bytes + store_buffers * store_bytes);
}

}  // namespace preheat::fusion
