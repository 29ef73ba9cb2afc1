#include "kernels/fusion/epilogue.hpp"

#include <array>
#include <bit>

#include <fmt/format.h>

#include "cuda/types/dtypes.hpp"
#include "util/strings.hpp"

namespace preheat::fusion {
namespace {

std::string render_step(const Problem& problem, const Step& step) {
  if (const auto x = problem.lowered->argument_of_one_plus_erf(step)) return fmt::format("op::one_plus_erf(v{})", *x);
  switch (step.op) {
    case Op::matmul: {
      const std::string_view accumulator = step.load == 0 ? "acc" : "acc2";
      if (!problem.is_fp8() || problem.has_fp8_block_scales()) return std::string(accumulator);
      const std::size_t scale_of_a = problem.lowered->loads.size();  // The scales of each B follow it.
      return fmt::format("{} * in[{}] * in[{}]", accumulator, scale_of_a, scale_of_a + 1 + step.load);
    }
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

std::string render_constants(std::initializer_list<std::pair<const char*, int>> constants) {
  std::string text;
  for (const auto& [name, value] : constants) text += fmt::format("  static constexpr int {} = {};\n", name, value);
  return text;
}

std::string render_common_config(const Problem& problem, Extent tile, const std::vector<std::string>& loads,
                                 const std::vector<std::string>& stores) {
  constexpr int max_unrolled_cost = 150;
  return render_constants({{"tile_m", tile.m},
                           {"tile_n", tile.n},
                           {"gated", problem.second_b.has_value()},
                           {"result_n", tile.n / problem.accumulators()},
                           {"grouped", problem.offsets.has_value()},
                           {"block_scaled", problem.has_fp8_block_scales()},
                           {"roll_elements", problem.lowered->cost > max_unrolled_cost}}) +
         fmt::format(
             "  using Loads = TypeList<{}>;\n  using Stores = TypeList<{}>;\n"
             "  static __forceinline__ void apply(float acc, float acc2, const float* in, float* out) {{\n{}  }}\n",
             join(loads, ", "), join(stores, ", "), render_steps(problem));
}

std::string_view reduction_type(const Output& output) { return output.op == Op::sum ? "Sum" : "Amax"; }

std::string_view store_visitor_name(Encoding encoding) {
  constexpr std::array names{"",
                             "Nvfp4Values",
                             "Nvfp4Scales",
                             "Nvfp4Scales",
                             "Fp8BlockValues",
                             "Fp8BlockScales",
                             "RowReduction",
                             "ColumnReduction"};
  return names.at(static_cast<std::size_t>(encoding));
}

}  // namespace preheat::fusion
