// From values to a graph in canonical form.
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

/// Gives each value a key that covers all below it, and each distinct key a node.
class Flattener {
 public:
  explicit Flattener(Graph::Contents& graph) : graph_(graph) {}

  std::size_t place_of(const Value& value) {
    const Seen& seen = see(value);
    if (const auto found = places_.find(seen.key); found != places_.end()) return found->second;
    const Value::Node& node = node_of(value);
    Graph::Contents::Node added{node.op, {}, seen.input, node.constant, node.dtype};
    for (const Value& operand : seen.operands) added.operands.push_back(place_of(operand));
    if (graph_.nodes.size() == limits::graph_nodes)
      reject("a graph may have at most {} distinct operations, inputs and constants", limits::graph_nodes);
    graph_.nodes.push_back(std::move(added));
    return places_[seen.key] = graph_.nodes.size() - 1;
  }

  const std::string& key_of(const Value& value) { return see(value).key; }

 private:
  struct Seen {
    std::string key;
    std::vector<Value> operands;  ///< In canonical order.
    std::size_t input = 0;
  };

  const Seen& see(const Value& value) {
    const Value::Node& node = node_of(value);
    if (const auto found = seen_.find(&node); found != seen_.end()) return found->second;
    Seen seen{{}, node.operands};
    if (node.op == fusion::Op::input) seen.input = index_of(node.name);
    std::vector<std::string> keys(node.operands.size());
    std::ranges::transform(node.operands, keys.begin(), [&](const Value& operand) { return key_of(operand); });
    if (facts_of(node.op).commutes) {
      std::ranges::sort(keys);
      if (rank_of(seen.operands[1]) < rank_of(seen.operands[0])) std::swap(seen.operands[0], seen.operands[1]);
    }
    Fields key;
    key.add("op", facts_of(node.op).name).add("input", seen.input).add("dtype", short_name(node.dtype));
    key.add("constant", std::bit_cast<std::uint32_t>(node.constant));
    for (const std::string& operand : keys) key.add("operand", operand);
    seen.key = key.digest();
    return seen_[&node] = std::move(seen);
  }

  /// The deeper first and constants last, as people write them. Kernels' specs follow this order, so it must not depend
  /// on that of the inputs.
  static std::pair<std::size_t, bool> rank_of(const Value& value) {
    return {limits::graph_depth - node_of(value).depth, node_of(value).op == fusion::Op::constant};
  }

  [[nodiscard]] std::size_t index_of(const std::string& name) const {
    const auto found = std::ranges::find(graph_.inputs, name);
    if (found == graph_.inputs.end())
      reject("'{}' is not among the graph's inputs: {}", name, join(graph_.inputs, ", "));
    return static_cast<std::size_t>(found - graph_.inputs.begin());
  }

  Graph::Contents& graph_;
  std::map<const Value::Node*, Seen> seen_;
  std::map<std::string, std::size_t> places_;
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
    if (node.op != fusion::Op::input) reject("input {} of the graph is no Value::input", graph.inputs.size() + 1);
    if (std::ranges::count(graph.inputs, node.name) != 0) reject("two inputs are named '{}'", node.name);
    graph.inputs.push_back(node.name);
  }
  Flattener flattener(graph);
  Fields key;
  key.add("inputs", inputs.size());
  for (const Value& output : outputs) {
    graph.outputs.push_back(flattener.place_of(output));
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
