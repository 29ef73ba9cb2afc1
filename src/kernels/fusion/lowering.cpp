#include "kernels/fusion/lowering.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include <fmt/format.h>

#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/graph.hpp"
#include "util/fail.hpp"

namespace preheat::fusion {
namespace {

/// Splitting a computed value is the same as splitting all that it is computed from, so a `chunk` is pushed down to the
/// inputs. Each half of `x @ w.T` then becomes a matmul of its own, with half of `w`.
///
/// Its reasons are printed after an executor's name, which is what "it" refers to.
class Lowering {
 public:
  explicit Lowering(const Graph::Contents& graph) : graph_(graph) {}

  std::variant<LoweredGraph, std::string> run() {
    if (std::string reason = unsupported_reason(); !reason.empty()) return reason;
    for (const std::size_t output : graph_.outputs) add_output(output);
    if (!reason_.empty()) return reason_;
    return std::move(lowered_);
  }

 private:
  using Node = Graph::Contents::Node;
  /// Which half of a value is wanted: `first_half`, `second_half`, or nothing for all of it.
  using Half = std::optional<Op>;

  [[nodiscard]] Op op_at(std::size_t index) const { return graph_.nodes[index].op; }
  [[nodiscard]] int axis_of(const Node& node) const {
    return static_cast<int>(graph_.nodes[node.operands[1]].constant);
  }

  /// Returns whether a node is an input, perhaps transposed or split.
  [[nodiscard]] bool is_view(std::size_t index) const {
    const Node& node = graph_.nodes[index];
    return node.op == Op::input || ((node.op == Op::transpose || is_chunk(node.op)) && is_view(node.operands[0]));
  }

  /// Returns why the graph is not matmuls of inputs with an elementwise epilogue, or an empty string if it is.
  [[nodiscard]] std::string unsupported_reason() const {
    const auto matmuls = std::ranges::count_if(graph_.nodes, is_matmul, &Node::op);
    if (matmuls == 0 || matmuls > 2 || (matmuls == 2 && !matmuls_share_a()))
      return fmt::format("it takes one matmul, and the graph has {}{}", matmuls,
                         matmuls == 0 ? "" : "; a gated layer may have two that share their first operand");
    std::vector<bool> follows_matmul;
    for (const Node& node : graph_.nodes) {
      if (std::string reason = unsupported_reason_for(node); !reason.empty()) return reason;
      follows_matmul.push_back(is_matmul(node.op) || std::ranges::any_of(node.operands, [&](std::size_t operand) {
                                 return static_cast<bool>(follows_matmul[operand]);
                               }));
    }
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      if (!follows_matmul[graph_.outputs[i]]) return fmt::format("output {} does not depend on the matmul", i + 1);
    }
    return {};
  }

  /// Returns whether the graph's two matmuls differ only in their second operand and its scale.
  [[nodiscard]] bool matmuls_share_a() const {
    const auto first = std::ranges::find_if(graph_.nodes, is_matmul, &Node::op);
    const auto second = std::ranges::find_if(first + 1, graph_.nodes.end(), is_matmul, &Node::op);
    if (first->op != second->op) return false;
    for (std::size_t i = 0; i < first->operands.size(); i += 2) {  // These are A, its scale and the offsets.
      if (first->operands[i] != second->operands[i]) return false;
    }
    return true;
  }

  [[nodiscard]] std::string unsupported_reason_for(const Node& node) const {
    if (node.op == Op::transpose && !is_view(node.operands[0])) return "it can transpose only inputs";
    const bool is_scaled = node.op == Op::scaled_matmul || node.op == Op::scaled_grouped_matmul;
    for (std::size_t i = 0; is_matmul(node.op) && i < node.operands.size(); ++i) {
      const Op op = op_at(node.operands[i]);
      if (is_view(node.operands[i]) || (op == Op::constant && is_scaled && (i == 2 || i == 3))) continue;
      return fmt::format("it takes only inputs as the matmul's operands, and one comes from '{}'{}", traits_of(op).name,
                         op == Op::multiply ? "; write alpha * (a @ b), not alpha * a @ b" : "");
    }
    return {};
  }

  /// Notes why the graph cannot be lowered. The walk goes on, and its result is thrown away.
  void refuse(std::string reason) {
    if (reason_.empty()) reason_ = std::move(reason);
  }

  [[nodiscard]] InputRef input_ref(std::size_t index, Half half = {}) const {
    const Node& node = graph_.nodes[index];
    if (node.op == Op::constant) return {.constant = node.constant};
    InputRef ref = node.op == Op::input ? InputRef{node.input} : input_ref(node.operands[0]);
    if (node.op != Op::input) ref.view.push_back({node.op, is_chunk(node.op) ? axis_of(node) : -1});
    if (half) ref.view.push_back({.op = *half, .may_broadcast = true});
    return ref;
  }

  /// Adds a matmul, or one half of its columns, and returns the index of its accumulator.
  std::size_t add_product(std::size_t index, Half half) {
    const Node& node = graph_.nodes[index];
    const bool is_scaled = node.operands.size() >= 4;
    lowered_.a = input_ref(node.operands[0]);
    if (is_scaled) lowered_.scale_a = input_ref(node.operands[2]);
    if (node.operands.size() % 2 == 1) lowered_.offsets = input_ref(node.operands.back());
    Product product{input_ref(node.operands[1], half)};
    if (half) product.b.view.back().may_broadcast = false;
    if (is_scaled) product.scale = input_ref(node.operands[3], half);
    if (is_split_.try_emplace(index, half.has_value()).first->second != half.has_value())
      refuse("it cannot use a matmul both whole and in halves; make an output of each half");
    if (lowered_.products.size() == 2) refuse("it has two accumulators, and the halves of two matmuls need more");
    lowered_.products.push_back(std::move(product));
    return lowered_.products.size() - 1;
  }

  /// Returns the step that computes a node. If there is none yet, it adds one, after those of the node's operands.
  std::size_t step_of(std::size_t index, Half half = {}) {
    const Node& node = graph_.nodes[index];
    if (node.op == Op::constant) half.reset();
    if (const auto found = steps_.find({index, half}); found != steps_.end()) return found->second;
    Step step{.op = node.op, .constant = node.constant, .dtype = node.dtype};
    if (is_view(index)) {
      step = {.op = Op::input, .load = lowered_.loads.size()};
      lowered_.loads.push_back(input_ref(index, half));
    } else if (is_matmul(node.op)) {
      step = {.op = Op::matmul, .load = add_product(index, half)};
    } else if (is_chunk(node.op)) {
      if (half) refuse("it can split a computed value only once");
      lowered_.chunk_axes.push_back(axis_of(node));
      const std::size_t whole = step_of(node.operands[0], node.op);
      return steps_[{index, half}] = whole;
    } else if (is_reduction(node.op)) {
      refuse(fmt::format("{} is a reduction, which can only be an output; use its result in the next fusion",
                         traits_of(node.op).name));
    } else if (is_elementwise(node.op)) {
      for (const std::size_t operand : node.operands) step.operands.push_back(step_of(operand, half));
    }
    step.node = index;
    step.half = half;
    append_to_spec(step);
    constexpr int saved_by_one_plus_erf = 10;
    lowered_.cost += traits_of(step.op).cost - (lowered_.argument_of_one_plus_erf(step) ? saved_by_one_plus_erf : 0);
    lowered_.steps.push_back(std::move(step));
    return steps_[{index, half}] = lowered_.steps.size() - 1;
  }

  void append_to_spec(const Step& step) {
    lowered_.spec += fmt::format("{}({}", traits_of(step.op).name, fmt::join(step.operands, ","));
    if (step.op == Op::constant) lowered_.spec += fmt::format("{:#x}", std::bit_cast<std::uint32_t>(step.constant));
    if (step.op == Op::cast) lowered_.spec += fmt::format(",{}", short_name(step.dtype));
    lowered_.spec += ") ";
  }

  void add_output(std::size_t index) {
    Output output{.name = graph_.outputs.size() == 1 ? "the output"
                                                     : fmt::format("output {}", lowered_.outputs.size() + 1)};
    if (op_at(index) == Op::cast) {
      output.dtype = graph_.nodes[index].dtype;
      index = graph_.nodes[index].operands[0];
    }
    if (const Node& node = graph_.nodes[index]; is_quantisation(node.op) || is_reduction(node.op)) {
      output.op = node.op;
      if (is_reduction(node.op)) output.axis = axis_of(node);
      lowered_.cost += traits_of(node.op).cost;
      index = node.operands[0];
    }
    output.step = step_of(index);
    lowered_.spec += fmt::format("{}({}) ", output.op == Op::cast ? "store" : traits_of(output.op).name, output.step);
    lowered_.outputs.push_back(std::move(output));
  }

  const Graph::Contents& graph_;
  LoweredGraph lowered_;
  std::string reason_;
  std::map<std::pair<std::size_t, Half>, std::size_t> steps_;  ///< Maps a node, or a half of one, to its step.
  std::map<std::size_t, bool> is_split_;                       ///< Whether each matmul's node is used in halves.
};

}  // namespace

Encoding Output::encoding(std::size_t rank) const {
  if (is_quantisation(op)) return static_cast<Encoding>(1 + static_cast<int>(op) - static_cast<int>(Op::nvfp4_values));
  if (!is_reduction(op)) return Encoding::plain;
  const int from_end = axis < 0 ? axis : axis - static_cast<int>(rank);
  if (from_end != -1 && from_end != -2) {
    reject("{} is a {} along axis {} of {}; only the last two axes can be reduced", name, traits_of(op).name, axis,
           rank);
  }
  return from_end == -1 ? Encoding::row_reduction : Encoding::column_reduction;
}

Dtype Output::dtype_for(Dtype operand) const {
  if (dtype) return *dtype;
  if (op == Op::nvfp4_values) return Dtype::float4_e2m1fn_x2;
  if (is_reduction(op) || op == Op::fp8_block_scales) return Dtype::float32;
  if (is_quantisation(op)) return Dtype::float8_e4m3fn;
  return operand == Dtype::float16 ? operand : Dtype::bfloat16;
}

std::optional<std::size_t> LoweredGraph::argument_of_one_plus_erf(const Step& step) const {
  for (std::size_t i = 0; step.op == Op::add && i < 2; ++i) {
    const Step& erf = steps[step.operands[i]];
    const Step& one = steps[step.operands[1 - i]];
    if (erf.op == Op::erf && one.op == Op::constant && one.constant == 1) return erf.operands[0];
  }
  return {};
}

Dtype LoweredGraph::dtype_to_read(std::size_t load, Dtype given) const {
  const auto is_load = [&](std::size_t step) { return steps[step].op == Op::input && steps[step].load == load; };
  const auto is_zero = [&](std::size_t step) { return steps[step].op == Op::constant && steps[step].constant == 0; };
  const auto uses_its_value = [&](const Step& step) {
    if (is_comparison(step.op) && std::ranges::any_of(step.operands, is_zero)) return false;
    return std::any_of(step.operands.begin() + (step.op == Op::where ? 1 : 0), step.operands.end(), is_load);
  };
  return given == Dtype::boolean && std::ranges::none_of(steps, uses_its_value) ? Dtype::float8_e4m3fn : given;
}

std::variant<LoweredGraph, std::string> lower(const Graph& graph) { return Lowering(contents_of(graph)).run(); }

}  // namespace preheat::fusion
