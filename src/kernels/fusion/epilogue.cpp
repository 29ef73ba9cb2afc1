#include "kernels/fusion/epilogue.hpp"

#include <bit>

#include <fmt/format.h>

#include "compile/worker/protocol.hpp"
#include "cuda/types/dtypes.hpp"
#include "util/strings.hpp"

namespace preheat::fusion {
namespace {

std::string render_step(const Problem& problem, const Step& step) {
  switch (step.op) {
    case Op::matmul:
      if (!problem.is_fp8()) return "sum";
      return fmt::format("sum * in[{}] * in[{}]", problem.loads.size() - 2, problem.loads.size() - 1);
    case Op::input:
      return fmt::format("in[{}]", step.load);
    case Op::constant:
      return fmt::format("__uint_as_float({:#x})", std::bit_cast<std::uint32_t>(step.constant));
    case Op::cast:
      return fmt::format("op::cast<{}>(v{})", short_name(step.dtype), step.operands[0]);
    default:
      return fmt::format("op::{}(v{})", facts_of(step.op).name, fmt::join(step.operands, ", v"));
  }
}

}  // namespace

std::string render_steps(const Problem& problem) {
  const LoweredGraph& form = *problem.form;
  std::string text;
  for (std::size_t i = 0; i < form.steps.size(); ++i)
    text += fmt::format("    const float v{} = {};\n", i, render_step(problem, form.steps[i]));
  for (std::size_t i = 0; i < form.outputs.size(); ++i)
    text += fmt::format("    out[{}] = v{};\n", i, form.outputs[i].step);
  return text;
}

std::string render_epilogue(const Problem& problem, const std::vector<std::string>& loads,
                            const std::vector<std::string>& stores) {
  return fmt::format(
      "  using Loads = List<{}>;\n  using Stores = List<{}>;\n"
      "  static __forceinline__ void apply(float sum, const float* in, float* out) {{\n{}  }}\n",
      join(loads, ", "), join(stores, ", "), render_steps(problem));
}

Request request_for(std::string_view executor, std::string_view text) {
  return {.source = fmt::format("#include <{0}fusion/{1}.cuh>\nnamespace preheat::fusion::device::{1} {{\n{2}}}\n",
                                virtual_root, executor, text),
          .name = "fusion.cu",
          .kernels = {fmt::format("preheat::fusion::device::{0}::fusion_{0}", executor)},
          .reuse_preamble = true,
          .backend = Backend::nvrtc};
}

device::Strided strided(const Tensor& tensor) {
  return {tensor.data,          tensor.batch_stride,       tensor.row_stride,
          tensor.column_stride, tensor.number.value_or(0), tensor.blocked ? device::Strided::blocked : 0};
}

device::Sizes sizes_of(const Problem& problem, const Schedule& schedule) {
  return {problem.batch,   problem.m,          problem.n,          problem.k, schedule.group,
          schedule.stages, schedule.cluster.m, schedule.cluster.n, 0};
}

}  // namespace preheat::fusion
