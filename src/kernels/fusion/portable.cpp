// The host side of the `portable` executor, whose kernel is device/fusion/portable.cuh.
#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/epilogue.hpp"
#include "kernels/fusion/nvrtc_kernel.hpp"

namespace preheat::fusion {
namespace {

/// Describes A or B to the kernel, with the flags that say which way it is contiguous and whether each vector of eight
/// values is aligned.
device::StridedTensor portable_operand(const Tensor& tensor) {
  device::StridedTensor operand = to_strided_tensor(tensor);
  const std::int64_t item = size_of(tensor.dtype);
  const bool mn_major = item == 2 && tensor.row_stride == 1 && tensor.column_stride != 1;
  const std::int64_t vector_elements = tensor.dtype == Dtype::float4_e2m1fn_x2 ? 4 : 8;
  const bool vectorized = (mn_major || tensor.column_stride == 1) && tensor.batch_stride % vector_elements == 0 &&
                          (mn_major ? tensor.column_stride : tensor.row_stride) % vector_elements == 0 &&
                          std::bit_cast<std::intptr_t>(tensor.data) % (vector_elements * item) == 0;
  operand.flags =
      (mn_major ? device::StridedTensor::mn_major : 0) | (vectorized ? device::StridedTensor::vectorized : 0);
  return operand;
}

class PortableGenerator final : public Generator {
 public:
  [[nodiscard]] std::string rejection_for_types(const Problem& /*problem*/, const Target& target) const override {
    return target.capability >= 80 ? "" : fmt::format("it needs sm_80 or later, and the target is {}", target.real());
  }

  [[nodiscard]] std::string rejection_for_arrays(const Problem& /*problem*/) const override { return {}; }

  [[nodiscard]] std::vector<Schedule> schedules(const Problem& problem, const Machine& machine) const override {
    constexpr Schedule large{.tile = {128, 128}, .group = 8};
    constexpr Schedule small{.tile = {64, 64}, .group = 16};
    // The large tile is better only if the result needs it in both directions, and it still gives every SM a block.
    if (std::min(problem.m, problem.n) > small.tile.m && count_cluster_tiles(problem, large) >= machine.sm_count)
      return {large, small};
    return {small, large};
  }

  [[nodiscard]] std::string spec(const Problem& problem, const Schedule& schedule) const override {
    return fmt::format("portable 1 {} tile {}", problem.spec(), schedule.tile.m);
  }

  [[nodiscard]] Request request(const Problem& problem, const Schedule& schedule) const override {
    std::size_t slot = operand_slots;
    std::vector<std::string> loads;
    loads.reserve(problem.loads.size());
    for (const Tensor& load : problem.loads) {
      loads.push_back(load.number
                          ? fmt::format("Number<{}, {}>", loads.size(), slot++)
                          : fmt::format("GlobalTensor<{}, {}, {}>", loads.size(), slot++, short_name(load.dtype)));
    }
    std::vector<std::string> stores;
    for (const Tensor& store : problem.stores) {
      const Encoding encoding = problem.lowered->outputs[stores.size()].encoding;
      stores.push_back(encoding == Encoding::plain
                           ? fmt::format("GlobalTensor<{}, {}, {}>", stores.size(), slot++, short_name(store.dtype))
                           : fmt::format("Nvfp4{}<{}, {}>", encoding == Encoding::nvfp4_values ? "Values" : "Scales",
                                         stores.size(), slot++));
    }
    return make_nvrtc_request("portable",
                              fmt::format(R"(struct Epilogue {{
{}}};
extern "C" __global__ __launch_bounds__(threads, 2) void fusion_portable(
    const __grid_constant__ GemmParams params, const __grid_constant__ Array<StridedTensor, {}> tensors) {{
  Gemm<{}, {}, {}, Epilogue>::run(params, tensors.items);
}}
)",
                                          render_epilogue(problem, loads, stores), slot, short_name(problem.a.dtype),
                                          short_name(problem.b.dtype), schedule.tile.m));
  }

  void launch(const KernelCode& code, const Problem& problem, const Schedule& schedule, const Machine& /*machine*/,
              CUstream_st* stream) const override {
    std::vector<device::StridedTensor> tensors{portable_operand(problem.a), portable_operand(problem.b)};
    std::ranges::transform(problem.block_scales, std::back_inserter(tensors), to_strided_tensor);
    tensors.resize(operand_slots);
    std::ranges::transform(problem.loads, std::back_inserter(tensors), to_strided_tensor);
    std::ranges::transform(problem.stores, std::back_inserter(tensors), to_strided_tensor);
    const device::GemmParams params = gemm_params_of(problem, schedule);
    const int stage_bytes = (schedule.tile.m + schedule.tile.n) * device::portable_tile_k * 2;
    std::get<Kernel>(code).launch_with(
        {.grid = std::min<std::int64_t>(count_cluster_tiles(problem, schedule), INT32_MAX),
         .block = device::portable_threads,
         .shared_bytes = static_cast<std::size_t>(device::portable_stages * stage_bytes),
         .stream = stream},
        std::array{Argument::of(params), array_argument(tensors)});
  }

 private:
  static constexpr std::size_t operand_slots = 4;  ///< A, B and their scales come first, even if there are no scales.
};

}  // namespace

const Generator& portable_generator() {
  static const PortableGenerator instance;
  return instance;
}

}  // namespace preheat::fusion
