#include "kernels/fusion/epilogue.hpp"

#include <bit>

#include <fmt/format.h>

#include "cuda/types/dtypes.hpp"
#include "util/strings.hpp"

namespace preheat::fusion {
namespace {

std::string render_step(const Problem& problem, const Step& step) {
  switch (step.op) {
    case Op::matmul:
      // The last two loads of an FP8 problem are its scales.
      if (!problem.is_fp8()) return "acc";
      return fmt::format("acc * in[{}] * in[{}]", problem.loads.size() - 2, problem.loads.size() - 1);
    case Op::input:
      return fmt::format("in[{}]", step.load);
    case Op::constant:  // Its bits are exact, and can also spell an infinity or a NaN.
      return fmt::format("__uint_as_float({:#x})", std::bit_cast<std::uint32_t>(step.constant));
    case Op::cast:
      return fmt::format("op::cast<{}>(v{})", short_name(step.dtype), step.operands[0]);
    default:
      return fmt::format("op::{}(v{})", traits_of(step.op).name, fmt::join(step.operands, ", v"));
  }
}

}  // namespace

std::string render_steps(const Problem& problem) {
  const LoweredGraph& lowered = *problem.lowered;
  std::string text;
  for (std::size_t i = 0; i < lowered.steps.size(); ++i)
    text += fmt::format("    const float v{} = {};\n", i, render_step(problem, lowered.steps[i]));
  for (std::size_t i = 0; i < lowered.outputs.size(); ++i)
    text += fmt::format("    out[{}] = v{};\n", i, lowered.outputs[i].step);
  return text;
}

std::string render_epilogue(const Problem& problem, const std::vector<std::string>& loads,
                            const std::vector<std::string>& stores) {
  return fmt::format(
      "  using Loads = TypeList<{}>;\n  using Stores = TypeList<{}>;\n"
      "  static __forceinline__ void apply(float acc, const float* in, float* out) {{\n{}  }}\n",
      join(loads, ", "), join(stores, ", "), render_steps(problem));
}

}  // namespace preheat::fusion
