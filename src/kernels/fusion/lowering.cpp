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
    if (std::string reason = obstacle(); !reason.empty()) return reason;
    const Node& product = *std::ranges::find_if(graph_.nodes, is_matmul, &Node::op);
    form_.a = use_of(product.operands[0]);
    form_.b = use_of(product.operands[1]);
    for (std::size_t i = 2; i < product.operands.size(); ++i) form_.scales.push_back(use_of(product.operands[i]));
    for (const std::size_t output : graph_.outputs) add_result(output);
    return std::move(form_);
  }

 private:
  using Node = Graph::Contents::Node;

  [[nodiscard]] Op op_at(std::size_t place) const { return graph_.nodes[place].op; }

  [[nodiscard]] std::string obstacle() const {
    const auto matmuls = std::ranges::count_if(graph_.nodes, is_matmul, &Node::op);
    if (matmuls != 1) return fmt::format("it takes one matmul, and the graph has {}", matmuls);
    std::vector<bool> follows_matmul;
    for (const Node& node : graph_.nodes) {
      if (std::string reason = obstacle_in(node); !reason.empty()) return reason;
      follows_matmul.push_back(is_matmul(node.op) || std::ranges::any_of(node.operands, [&](std::size_t operand) {
                                 return static_cast<bool>(follows_matmul[operand]);
                               }));
    }
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      if (!follows_matmul[graph_.outputs[i]]) return fmt::format("output {} does not depend on the matmul", i + 1);
    }
    return {};
  }

  [[nodiscard]] std::string obstacle_in(const Node& node) const {
    if (node.op == Op::sum) return "it takes only elementwise operations after the matmul, and sum is a reduction";
    if (node.op == Op::transpose && op_at(node.operands[0]) != Op::input) return "it can transpose only inputs";
    for (std::size_t i = 0; is_matmul(node.op) && i < node.operands.size(); ++i) {
      const Op op = op_at(node.operands[i]);
      if (op == Op::input || op == Op::transpose || (op == Op::constant && i >= 2)) continue;
      return fmt::format("it takes only inputs as the matmul's operands, and one comes from '{}'{}", facts_of(op).name,
                         op == Op::multiply ? "; write alpha * (a @ b), not alpha * a @ b" : "");
    }
    return {};
  }

  [[nodiscard]] InputRef use_of(std::size_t place) const {
    const Node& node = graph_.nodes[place];
    if (node.op == Op::constant) return {.constant = node.constant};
    return node.op == Op::input ? InputRef{node.input} : InputRef{graph_.nodes[node.operands[0]].input, true};
  }

  std::size_t step_of(std::size_t place) {
    if (const auto found = steps_.find(place); found != steps_.end()) return found->second;
    const Node& node = graph_.nodes[place];
    Step step{.op = is_matmul(node.op) ? Op::matmul : node.op, .constant = node.constant, .dtype = node.dtype};
    if (node.op == Op::input || node.op == Op::transpose) {
      step = {.op = Op::input, .load = form_.loads.size()};
      form_.loads.push_back(use_of(place));
    } else if (is_elementwise(node.op)) {
      for (const std::size_t operand : node.operands) step.operands.push_back(step_of(operand));
    }
    form_.text += fmt::format("{}({}", facts_of(step.op).name, fmt::join(step.operands, ","));
    if (step.op == Op::constant) form_.text += fmt::format("{:#x}", std::bit_cast<std::uint32_t>(step.constant));
    if (step.op == Op::cast) form_.text += fmt::format(",{}", short_name(step.dtype));
    form_.text += ") ";
    form_.cost += facts_of(node.op).cost;
    form_.steps.push_back(std::move(step));
    return steps_[place] = form_.steps.size() - 1;
  }

  void add_result(std::size_t place) {
    const Node& node = graph_.nodes[place];
    Result result{
        .step = step_of(node.op == Op::cast || is_nvfp4(node.op) ? node.operands[0] : place),
        .name = graph_.outputs.size() == 1 ? "the output" : fmt::format("output {}", form_.outputs.size() + 1)};
    if (node.op == Op::cast) result.dtype = node.dtype;
    if (is_nvfp4(node.op)) {
      form_.cost += facts_of(node.op).cost;
      result.encoding = static_cast<Encoding>(1 + static_cast<int>(node.op) - static_cast<int>(Op::nvfp4_values));
      result.dtype = node.op == Op::nvfp4_values ? Dtype::float4_e2m1fn_x2 : Dtype::float8_e4m3fn;
    }
    form_.text += fmt::format("{}({}) ", is_nvfp4(node.op) ? facts_of(node.op).name : "store", result.step);
    form_.outputs.push_back(std::move(result));
  }

  const Graph::Contents& graph_;
  LoweredGraph form_;
  std::map<std::size_t, std::size_t> steps_;  ///< By node.
};

}  // namespace

std::variant<LoweredGraph, std::string> lower(const Graph& graph) { return Lowering(contents_of(graph)).run(); }

}  // namespace preheat::fusion
