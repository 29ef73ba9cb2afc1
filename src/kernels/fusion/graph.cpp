// Turns the values that a user has built into a graph in canonical form, and computes its key.
#include "kernels/fusion/graph.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include <fmt/format.h>

#include "cuda/types/dtypes.hpp"
#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/fields.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Eliminates common subexpressions. Each value gets a key, which is a hash of its operation and its operands' keys,
/// and each distinct key gets one node of the graph.
class Flattener {
 public:
  explicit Flattener(Graph::Contents& graph) : graph_(graph) {}

  std::size_t node_index_of(const Value& value) {
    const ValueInfo& info = info_of(value);
    if (const auto found = node_indices_.find(info.key); found != node_indices_.end()) return found->second;
    const Value::Node& node = node_of(value);
    Graph::Contents::Node added{node.op, {}, info.input, node.constant, node.dtype};
    for (const Value& operand : info.operands) added.operands.push_back(node_index_of(operand));
    if (graph_.nodes.size() == limits::graph_nodes)
      reject("a graph may have at most {} distinct operations, inputs and constants", limits::graph_nodes);
    graph_.nodes.push_back(std::move(added));
    return node_indices_[info.key] = graph_.nodes.size() - 1;
  }

  const std::string& key_of(const Value& value) { return info_of(value).key; }

 private:
  struct ValueInfo {
    std::string key;
    std::vector<Value> operands;  ///< In canonical order.
    std::size_t input = 0;
  };

  const ValueInfo& info_of(const Value& value) {
    const Value::Node& node = node_of(value);
    if (const auto found = infos_.find(&node); found != infos_.end()) return found->second;
    ValueInfo info{{}, node.operands};
    if (node.op == fusion::Op::input) info.input = input_index_of(node.name);
    std::vector<std::string> keys(node.operands.size());
    std::ranges::transform(node.operands, keys.begin(), [&](const Value& operand) { return key_of(operand); });
    if (traits_of(node.op).commutes) {
      std::ranges::sort(keys);
      if (operand_rank(info.operands[1]) < operand_rank(info.operands[0]))
        std::swap(info.operands[0], info.operands[1]);
    }
    Fields key;
    key.add("op", traits_of(node.op).name).add("input", info.input).add("dtype", short_name(node.dtype));
    key.add("constant", std::bit_cast<std::uint32_t>(node.constant));
    for (const std::string& operand : keys) key.add("operand", operand);
    info.key = key.digest();
    return infos_[&node] = std::move(info);
  }

  /// Orders a commutative operation's operands as people write them, with the deeper one first and a constant last.
  /// Sorting by key would be simpler, but keys depend on the order of the inputs, and a kernel's spec must not.
  static std::pair<std::size_t, bool> operand_rank(const Value& value) {
    return {limits::graph_depth - node_of(value).depth, node_of(value).op == fusion::Op::constant};
  }

  [[nodiscard]] std::size_t input_index_of(const std::string& name) const {
    const auto found = std::ranges::find(graph_.inputs, name);
    if (found == graph_.inputs.end())
      reject("'{}' is not among the graph's inputs: {}", name, join(graph_.inputs, ", "));
    return static_cast<std::size_t>(found - graph_.inputs.begin());
  }

  Graph::Contents& graph_;
  std::map<const Value::Node*, ValueInfo> infos_;
  std::map<std::string, std::size_t> node_indices_;
};

}  // namespace

Graph::Graph(const std::vector<Value>& inputs, const std::vector<Value>& outputs) {
  if (inputs.size() > limits::graph_inputs)
    reject("a graph may have at most {} inputs, and this has {}", limits::graph_inputs, inputs.size());
  if (outputs.empty() || outputs.size() > limits::graph_outputs)
    reject("a graph has from 1 to {} outputs, not {}", limits::graph_outputs, outputs.size());
  Contents graph;
  for (const Value& input : inputs) {
    const Value::Node& node = node_of(input);
    if (node.op != fusion::Op::input)
      reject("input {} of the graph is a constant or a computed value; expected one from Value::input",
             graph.inputs.size() + 1);
    if (std::ranges::count(graph.inputs, node.name) != 0) reject("two inputs are named '{}'", node.name);
    graph.inputs.push_back(node.name);
  }
  Flattener flattener(graph);
  Fields key;
  key.add("inputs", inputs.size());
  for (const Value& output : outputs) {
    graph.outputs.push_back(flattener.node_index_of(output));
    key.add("output", flattener.key_of(output));
  }
  graph.key = key.digest();
  contents_ = std::make_shared<Contents>(std::move(graph));
}

const Graph::Contents& contents_of(const Graph& graph) { return *graph.contents_; }

const std::vector<std::string>& Graph::inputs() const { return contents_->inputs; }
std::size_t Graph::output_count() const { return contents_->outputs.size(); }
const std::string& Graph::key() const { return contents_->key; }

}  // namespace preheat
