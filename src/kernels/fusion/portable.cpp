// The executor `portable`. Its kernel is device/fusion/portable.cuh.
#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/epilogue.hpp"

namespace preheat::fusion {
namespace {

device::Strided portable_operand(const Tensor& tensor) {
  device::Strided operand = strided(tensor);
  const std::int64_t item = size_of(tensor.dtype);
  const bool transposed = item == 2 && tensor.row_stride == 1 && tensor.column_stride != 1;
  const std::int64_t in_vector = tensor.dtype == Dtype::float4_e2m1fn_x2 ? 4 : 8;
  const bool in_vectors = (transposed || tensor.column_stride == 1) && tensor.batch_stride % in_vector == 0 &&
                          (transposed ? tensor.column_stride : tensor.row_stride) % in_vector == 0 &&
                          std::bit_cast<std::intptr_t>(tensor.data) % (in_vector * item) == 0;
  operand.flags = (transposed ? device::Strided::transposed : 0) | (in_vectors ? device::Strided::in_vectors : 0);
  return operand;
}

class Portable final : public Generator {
 public:
  [[nodiscard]] std::string refuse_kind(const Problem& /*problem*/, const Target& target) const override {
    return target.capability >= 80 ? "" : fmt::format("it needs sm_80 or later, and the target is {}", target.real());
  }

  [[nodiscard]] std::string refuse_arrays(const Problem& /*problem*/) const override { return {}; }

  [[nodiscard]] std::vector<Schedule> schedules(const Problem& problem, const Machine& machine) const override {
    constexpr Schedule large{.tile = {128, 128}, .group = 8};
    constexpr Schedule small{.tile = {64, 64}, .group = 16};
    if (std::min(problem.m, problem.n) > small.tile.m && count_clusters(problem, large) >= machine.sms)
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
      loads.push_back(load.number ? fmt::format("Number<{}, {}>", loads.size(), slot++)
                                  : fmt::format("Plain<{}, {}, {}>", loads.size(), slot++, short_name(load.dtype)));
    }
    std::vector<std::string> stores;
    for (const Tensor& store : problem.stores) {
      const Encoding encoding = problem.form->outputs[stores.size()].encoding;
      stores.push_back(encoding == Encoding::plain
                           ? fmt::format("Plain<{}, {}, {}>", stores.size(), slot++, short_name(store.dtype))
                           : fmt::format("Nvfp4{}<{}, {}>", encoding == Encoding::nvfp4_values ? "Values" : "Scales",
                                         stores.size(), slot++));
    }
    return request_for("portable",
                       fmt::format(R"(struct Epilogue {{
{}}};
extern "C" __global__ __launch_bounds__(threads, 2) void fusion_portable(
    const __grid_constant__ Sizes sizes, const __grid_constant__ Array<Strided, {}> tensors) {{
  Gemm<{}, {}, {}, Epilogue>::run(sizes, tensors.at);
}}
)",
                                   render_epilogue(problem, loads, stores), slot, short_name(problem.a.dtype),
                                   short_name(problem.b.dtype), schedule.tile.m));
  }

  void launch(const Code& code, const Problem& problem, const Schedule& schedule, const Machine& /*machine*/,
              CUstream_st* stream) const override {
    std::vector<device::Strided> tensors{portable_operand(problem.a), portable_operand(problem.b)};
    std::ranges::transform(problem.block_scales, std::back_inserter(tensors), strided);
    tensors.resize(operand_slots);
    std::ranges::transform(problem.loads, std::back_inserter(tensors), strided);
    std::ranges::transform(problem.stores, std::back_inserter(tensors), strided);
    const device::Sizes sizes = sizes_of(problem, schedule);
    const int stage_bytes = (schedule.tile.m + schedule.tile.n) * device::portable_tile_k * 2;
    std::get<Kernel>(code).launch_with({.grid = std::min<std::int64_t>(count_clusters(problem, schedule), INT32_MAX),
                                        .block = device::portable_threads,
                                        .shared_bytes = static_cast<std::size_t>(device::portable_stages * stage_bytes),
                                        .stream = stream},
                                       std::array{Argument::of(sizes), array_argument(tensors)});
  }

 private:
  static constexpr std::size_t operand_slots = 4;  ///< A, B and their scales.
};

}  // namespace

const Generator& portable() {
  static const Portable instance;
  return instance;
}

}  // namespace preheat::fusion
