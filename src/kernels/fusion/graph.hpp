// What values and graphs hold.
#pragma once

#include <string>
#include <vector>

#include "kernels/fusion/ops.hpp"

namespace preheat {

struct Value::Node {
  fusion::Op op;
  std::vector<Value> operands{};
  std::string name{};           ///< Of an input.
  float constant = 0;           ///< Of a constant.
  Dtype dtype = Dtype::opaque;  ///< Of a cast.
  std::size_t depth = 0;
};

const Value::Node& node_of(const Value& value);

struct Graph::Contents {
  struct Node {
    fusion::Op op;
    std::vector<std::size_t> operands;  ///< Earlier nodes.
    std::size_t input;
    float constant;
    Dtype dtype;
  };

  std::vector<std::string> inputs;
  std::vector<Node> nodes;  ///< No two alike, and each is used.
  std::vector<std::size_t> outputs;
  std::string key;
};

const Graph::Contents& contents_of(const Graph& graph);

}  // namespace preheat
