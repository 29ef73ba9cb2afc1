// A graph as an expression.
#include <algorithm>

#include <fmt/format.h>

#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/graph.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

class Printer {
 public:
  explicit Printer(const Graph::Contents& graph) : graph_(graph) {}

  /// What is used more than once gets a name.
  std::string print() {
    std::vector<int> uses(graph_.nodes.size());
    for (const std::size_t output : graph_.outputs) ++uses[output];
    for (const Node& node : graph_.nodes) {
      for (const std::size_t operand : node.operands) ++uses[operand];
    }
    std::string text;
    for (const Node& node : graph_.nodes) {
      Phrase phrase = phrase_of(node);
      if (uses[phrases_.size()] > 1 && node.op > Op::transpose) {
        const std::string name = new_name();
        text += fmt::format("{} = {}; ", name, std::exchange(phrase, {name, tight}).text);
      }
      phrases_.push_back(std::move(phrase));
    }
    return text + list(graph_.outputs);
  }

 private:
  using Op = fusion::Op;
  using Node = Graph::Contents::Node;
  enum Binding : std::uint8_t { of_sum, of_product, of_sign, tight };
  struct Phrase {
    std::string text;
    Binding binding;
  };

  [[nodiscard]] std::string operand(const Node& node, std::size_t index, int least) const {
    const Phrase& phrase = phrases_[node.operands[index]];
    return phrase.binding >= least ? phrase.text : "(" + phrase.text + ")";
  }

  [[nodiscard]] std::string list(const std::vector<std::size_t>& places) const {
    std::vector<std::string> texts(places.size());
    std::ranges::transform(places, texts.begin(), [&](std::size_t place) { return phrases_[place].text; });
    return join(texts, ", ");
  }

  [[nodiscard]] Phrase phrase_of(const Node& node) const {
    const fusion::OpFacts& facts = facts_of(node.op);
    if (node.op == Op::input) return {graph_.inputs[node.input], tight};
    if (node.op == Op::constant) return {fmt::format("{}", node.constant), of_sign};
    if (node.op == Op::transpose) return {operand(node, 0, tight) + ".T", tight};
    if (node.op == Op::negate) return {"-" + operand(node, 0, of_sign), of_sign};
    if (node.op == Op::cast) return {fmt::format("cast({}, {})", list(node.operands), short_name(node.dtype)), tight};
    if (is_nvfp4(node.op)) {
      return {fmt::format("to_{}nvfp4({})[{}]", node.op == Op::nvfp4_blocked_scales ? "blocked_" : "",
                          list(node.operands), node.op == Op::nvfp4_values ? 0 : 1),
              tight};
    }
    if (facts.symbol == 0) return {fmt::format("{}({})", facts.name, list(node.operands)), tight};
    const Binding binding = node.op == Op::add || node.op == Op::subtract ? of_sum : of_product;
    return {fmt::format("{} {} {}", operand(node, 0, binding), facts.symbol, operand(node, 1, binding + 1)), binding};
  }

  std::string new_name() {
    for (;;) {
      if (std::string name = fmt::format("t{}", ++names_); std::ranges::count(graph_.inputs, name) == 0) return name;
    }
  }

  const Graph::Contents& graph_;
  std::vector<Phrase> phrases_;
  int names_ = 0;
};

}  // namespace

std::string to_string(const Graph& graph) { return Printer(contents_of(graph)).print(); }

}  // namespace preheat
