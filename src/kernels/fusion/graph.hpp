// The contents of `Value` and `Graph`, which the public header keeps opaque.
#pragma once

#include <string>
#include <vector>

#include "kernels/fusion/ops.hpp"

namespace preheat {

/// A node of the expression as the user built it. Equal subexpressions may still be separate nodes.
struct Value::Node {
  fusion::Op op;
  std::vector<Value> operands{};
  std::string name{};           ///< Only an input has a name.
  float constant = 0;           ///< The value of `Op::constant`.
  Dtype dtype = Dtype::opaque;  ///< The type that `Op::cast` rounds to.
  std::size_t depth = 0;        ///< The longest path to a leaf. It is limited, because walks of a graph recurse.
};

const Value::Node& node_of(const Value& value);

/// A graph in canonical form: its nodes are in topological order, no two are equal, and each leads to an output.
struct Graph::Contents {
  struct Node {
    fusion::Op op;
    std::vector<std::size_t> operands;  ///< Indices of earlier nodes.
    std::size_t input;                  ///< For `Op::input`, an index into `inputs`.
    float constant;
    Dtype dtype;
  };

  std::vector<std::string> inputs;
  std::vector<Node> nodes;
  std::vector<std::size_t> outputs;  ///< Indices of nodes.
  std::string key;
};

const Graph::Contents& contents_of(const Graph& graph);

}  // namespace preheat
