#include "kernels/fusion/hopper_layout.hpp"

#include <algorithm>

#include <preheat/device/fusion/parameters.h>

#include "cuda/types/dtypes.hpp"

namespace preheat::fusion {

int Staged::bytes(int values) const {
  return tensor->dtype == Dtype::float4_e2m1fn_x2 ? values / 2 : values * static_cast<int>(size_of(tensor->dtype));
}

int Staged::room(int chunk) const { return std::max(1024, device::hopper_warp_rows * bytes(chunk)); }

std::vector<Staged> staged_tensors(const Problem& problem) {
  std::vector<Staged> staged;
  for (const Tensor& load : problem.loads) {
    if (load.access() == Access::whole) staged.push_back({&load, problem.n, false});
  }
  for (std::size_t i = 0; i < problem.stores.size(); ++i) {
    if (problem.form->outputs[i].encoding <= Encoding::nvfp4_values)
      staged.push_back({&problem.stores[i], problem.store_columns(i), true});
  }
  return staged;
}

HopperLayout::HopperLayout(const Problem& problem, const Schedule& schedule)
    : stage_bytes((schedule.tile.m + schedule.tile.n) * device::hopper_row_bytes) {
  // Unrolling multiplies the code to compile, and gains 1%. With 192 sums to a thread, it frees their registers as it
  // goes, and so also allows wide chunks.
  const bool is_crowded = schedule.pingpong && schedule.tile.m * schedule.tile.n > 128 * 128;
  is_unrolled = problem.form->cost <= (is_crowded ? 10 : 2);
  const std::vector<Staged> staged = staged_tensors(problem);
  const auto stages = [&] {
    const int room = static_cast<int>(Target{90, {}}.max_shared_bytes()) - shared_bytes(0);
    return std::min(room / stage_bytes, device::hopper_most_stages);
  };
  const auto use_chunk = [&](int columns) {
    chunk = columns;
    load_bytes = store_bytes = 0;
    for (const Staged& each : staged) (each.is_store ? store_bytes : load_bytes) += each.room(chunk);
    most_stages = stages();
  };
  // Wide chunks synchronise less often. They need rows that TMA can swizzle, registers and memory to spare, and
  // an epilogue that is quick to compile.
  constexpr int enough_stages = 4;
  constexpr std::size_t most_in_registers = 4;
  constexpr int most_cost = 20;
  use_chunk(64);
  const auto rows = static_cast<std::size_t>(std::ranges::count(problem.loads, Access::row, &Tensor::access));
  if (schedule.tile.n % chunk != 0 || (is_crowded && !is_unrolled) || problem.form->cost > most_cost ||
      most_stages < enough_stages || staged.size() + rows > most_in_registers ||
      std::ranges::any_of(staged, [&](const Staged& each) { return each.bytes(chunk) > device::hopper_row_bytes; }))
    use_chunk(32);

  // What is left over deepens the epilogue's rings.
  constexpr int most_buffers = 4;
  const auto deepen = [&](int& buffers) {
    if (++buffers; stages() < most_stages) --buffers;
  };
  for (int round = 1; round < most_buffers; ++round) {
    if (load_bytes != 0) deepen(load_buffers);
    deepen(store_buffers);
  }
}

int HopperLayout::shared_bytes(int stages) const {
  return device::hopper_barrier_bytes + stages * stage_bytes +
         device::hopper_consumer_warps * (load_buffers * load_bytes + store_buffers * store_bytes);
}

}  // namespace preheat::fusion
