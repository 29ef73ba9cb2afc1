#include "kernels/fusion/lowering.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include <fmt/format.h>

#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/graph.hpp"

namespace preheat::fusion {
namespace {

class Lowering {
 public:
  explicit Lowering(const Graph::Contents& graph) : graph_(graph) {}

  std::variant<LoweredGraph, std::string> run() {
    if (std::string reason = unsupported_reason(); !reason.empty()) return reason;
    const Node& matmul_node = *std::ranges::find_if(graph_.nodes, is_matmul, &Node::op);
    lowered_.a = input_ref(matmul_node.operands[0]);
    lowered_.b = input_ref(matmul_node.operands[1]);
    for (std::size_t i = 2; i < matmul_node.operands.size(); ++i)
      lowered_.scales.push_back(input_ref(matmul_node.operands[i]));
    for (const std::size_t output : graph_.outputs) add_output(output);
    return std::move(lowered_);
  }

 private:
  using Node = Graph::Contents::Node;

  [[nodiscard]] Op op_at(std::size_t index) const { return graph_.nodes[index].op; }

  /// Returns why the graph is not one matmul with an elementwise epilogue, or an empty string if it is. The reason is
  /// printed after an executor's name, which is what "it" refers to.
  [[nodiscard]] std::string unsupported_reason() const {
    const auto matmuls = std::ranges::count_if(graph_.nodes, is_matmul, &Node::op);
    if (matmuls != 1) return fmt::format("it takes one matmul, and the graph has {}", matmuls);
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

  [[nodiscard]] std::string unsupported_reason_for(const Node& node) const {
    if (node.op == Op::sum) return "it takes only elementwise operations after the matmul, and sum is a reduction";
    if (node.op == Op::transpose && op_at(node.operands[0]) != Op::input) return "it can transpose only inputs";
    for (std::size_t i = 0; is_matmul(node.op) && i < node.operands.size(); ++i) {
      const Op op = op_at(node.operands[i]);
      if (op == Op::input || op == Op::transpose || (op == Op::constant && i >= 2)) continue;
      return fmt::format("it takes only inputs as the matmul's operands, and one comes from '{}'{}", traits_of(op).name,
                         op == Op::multiply ? "; write alpha * (a @ b), not alpha * a @ b" : "");
    }
    return {};
  }

  [[nodiscard]] InputRef input_ref(std::size_t index) const {
    const Node& node = graph_.nodes[index];
    if (node.op == Op::constant) return {.constant = node.constant};
    return node.op == Op::input ? InputRef{node.input} : InputRef{graph_.nodes[node.operands[0]].input, true};
  }

  /// Returns the step that computes a node. If there is none yet, it adds one, after those of the node's operands.
  std::size_t step_of(std::size_t index) {
    if (const auto found = steps_.find(index); found != steps_.end()) return found->second;
    const Node& node = graph_.nodes[index];
    Step step{.op = is_matmul(node.op) ? Op::matmul : node.op, .constant = node.constant, .dtype = node.dtype};
    if (node.op == Op::input || node.op == Op::transpose) {
      step = {.op = Op::input, .load = lowered_.loads.size()};
      lowered_.loads.push_back(input_ref(index));
    } else if (is_elementwise(node.op)) {
      for (const std::size_t operand : node.operands) step.operands.push_back(step_of(operand));
    }
    lowered_.spec += fmt::format("{}({}", traits_of(step.op).name, fmt::join(step.operands, ","));
    if (step.op == Op::constant) lowered_.spec += fmt::format("{:#x}", std::bit_cast<std::uint32_t>(step.constant));
    if (step.op == Op::cast) lowered_.spec += fmt::format(",{}", short_name(step.dtype));
    lowered_.spec += ") ";
    lowered_.cost += traits_of(node.op).cost;
    lowered_.steps.push_back(std::move(step));
    return steps_[index] = lowered_.steps.size() - 1;
  }

  void add_output(std::size_t index) {
    const Node& node = graph_.nodes[index];
    Output output{
        .step = step_of(node.op == Op::cast || is_nvfp4(node.op) ? node.operands[0] : index),
        .name = graph_.outputs.size() == 1 ? "the output" : fmt::format("output {}", lowered_.outputs.size() + 1)};
    if (node.op == Op::cast) output.dtype = node.dtype;
    if (is_nvfp4(node.op)) {
      lowered_.cost += traits_of(node.op).cost;
      output.encoding = static_cast<Encoding>(1 + static_cast<int>(node.op) - static_cast<int>(Op::nvfp4_values));
      output.dtype = node.op == Op::nvfp4_values ? Dtype::float4_e2m1fn_x2 : Dtype::float8_e4m3fn;
    }
    lowered_.spec += fmt::format("{}({}) ", is_nvfp4(node.op) ? traits_of(node.op).name : "store", output.step);
    lowered_.outputs.push_back(std::move(output));
  }

  const Graph::Contents& graph_;
  LoweredGraph lowered_;
  std::map<std::size_t, std::size_t> steps_;  ///< Maps the index of a node to that of its step.
};

}  // namespace

std::variant<LoweredGraph, std::string> lower(const Graph& graph) { return Lowering(contents_of(graph)).run(); }

}  // namespace preheat::fusion
