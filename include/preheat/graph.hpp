// What a fusion computes. docs/fusion.md gives the meaning of each operation.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/array.hpp>

namespace preheat {

/// An input, a number, or an operation on other values. It has no dtype or shape until a `Fusion` is given arrays.
/// It is immutable, and copies are cheap.
class Value {
 public:
  struct Node;
  explicit Value(std::shared_ptr<const Node> node) : node_(std::move(node)) {}
  /// A constant, which is compiled in.
  Value(double number);
  static Value input(std::string name);

 private:
  friend const Node& node_of(const Value& value);
  std::shared_ptr<const Node> node_;
};

/// Swaps the last two dimensions of an input.
Value transpose(const Value& x);
Value matmul(const Value& a, const Value& b);
/// Of FP8 operands, with one scale each or one for each row of `a` and column of `b`; or of NVFP4 ones.
Value scaled_matmul(const Value& a, const Value& b, const Value& scale_a, const Value& scale_b);

Value operator+(const Value& x, const Value& y);
Value operator-(const Value& x, const Value& y);
Value operator*(const Value& x, const Value& y);
Value operator/(const Value& x, const Value& y);
Value operator-(const Value& x);
Value abs(const Value& x);
Value minimum(const Value& x, const Value& y);
Value maximum(const Value& x, const Value& y);
Value clamp(const Value& x, const Value& low, const Value& high);
Value exp(const Value& x);
Value tanh(const Value& x);
Value sigmoid(const Value& x);
Value relu(const Value& x);
Value silu(const Value& x);
Value gelu(const Value& x);
Value gelu_tanh(const Value& x);
/// Rounds to `dtype`. As an output, it has that dtype.
Value cast(const Value& x, Dtype dtype);
/// Two outputs: the packed values, and a scale for each 16 of them, as a matrix or in the hardware's blocked layout.
std::array<Value, 2> to_nvfp4(const Value& x);
std::array<Value, 2> to_blocked_nvfp4(const Value& x);
/// A reduction. A graph may hold one, and no executor takes it.
Value sum(const Value& x, int axis = -1);

/// Outputs as functions of inputs, checked and in canonical form. It is immutable, and copies are cheap.
class Graph {
 public:
  struct Contents;
  Graph(const std::vector<Value>& inputs, const std::vector<Value>& outputs);
  /// Such as "h = x @ w.T + bias; silu(h) * r, h". With no `inputs`, they are its names in the order that they appear.
  static Graph parse(std::string_view expression, const std::vector<std::string>& inputs = {});

  [[nodiscard]] const std::vector<std::string>& inputs() const;
  [[nodiscard]] std::size_t output_count() const;
  /// The same for graphs that differ only in their names, in what they repeat, or in the order of a commutative
  /// operation's operands.
  [[nodiscard]] const std::string& key() const;

 private:
  friend const Contents& contents_of(const Graph& graph);
  std::shared_ptr<const Contents> contents_;
};

/// As `Graph::parse` reads it, given the inputs.
std::string to_string(const Graph& graph);

}  // namespace preheat
