// The functions and operators with which users build values.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/fusion/graph.hpp"
#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/lexer.hpp"

namespace preheat {
namespace {

using fusion::Op;

Value make(Op op, std::vector<Value> operands, Dtype dtype = Dtype::opaque) {
  std::size_t depth = 0;
  for (const Value& operand : operands) {
    if (is_nvfp4(node_of(operand).op)) reject("what to_nvfp4 gives can only be an output");
    depth = std::max(depth, node_of(operand).depth + 1);
  }
  if (depth > limits::graph_depth) reject("a graph may be at most {} operations deep", limits::graph_depth);
  return Value(std::make_shared<Value::Node>(Value::Node{op, std::move(operands), {}, 0, dtype, depth}));
}

/// Returns the operation that a function name stands for, among those that take only values and have one result.
/// Throws, with the list of functions, if there is none.
Op op_named(std::string_view function) {
  const std::string_view name = function == "min" ? "minimum" : function == "max" ? "maximum" : function;
  std::string known;
  for (auto op = Op::transpose; op <= Op::gelu_tanh; op = static_cast<Op>(static_cast<int>(op) + 1)) {
    const fusion::OpTraits& traits = traits_of(op);
    if (is_nvfp4(op) || op == Op::cast) continue;
    if (traits.name == name) return op;
    if (traits.symbol == 0) known += fmt::format("{}, ", traits.name);
  }
  reject("there is no function '{}'; there are {}clamp, cast, to_nvfp4 and to_blocked_nvfp4", function, known);
}

}  // namespace

Value::Value(double number) {
  const float rounded = std::isnan(number) ? std::numeric_limits<float>::quiet_NaN() : static_cast<float>(number);
  if (std::isinf(rounded) && !std::isinf(number)) reject("the constant {} does not fit in f32", number);
  node_ = std::make_shared<Node>(Node{.op = Op::constant, .constant = rounded});
}

Value Value::input(std::string name) {
  if (!is_identifier(name) || name == "inf" || name == "nan")
    reject("an input's name is '{}'; expected an identifier other than inf and nan", name);
  return Value(std::make_shared<Node>(Node{.op = Op::input, .name = std::move(name)}));
}

const Value::Node& node_of(const Value& value) { return *value.node_; }

Value transpose(const Value& x) {
  if (node_of(x).op == Op::constant) return x;
  return node_of(x).op == Op::transpose ? node_of(x).operands[0] : make(Op::transpose, {x});
}

Value matmul(const Value& a, const Value& b) { return make(Op::matmul, {a, b}); }

Value scaled_matmul(const Value& a, const Value& b, const Value& scale_a, const Value& scale_b) {
  return make(Op::scaled_matmul, {a, b, scale_a, scale_b});
}

Value operator+(const Value& x, const Value& y) { return make(Op::add, {x, y}); }
Value operator-(const Value& x, const Value& y) { return make(Op::subtract, {x, y}); }
Value operator*(const Value& x, const Value& y) { return make(Op::multiply, {x, y}); }
Value operator/(const Value& x, const Value& y) { return make(Op::divide, {x, y}); }
Value operator-(const Value& x) { return node_of(x).op == Op::constant ? -node_of(x).constant : make(Op::negate, {x}); }
Value abs(const Value& x) { return make(Op::abs, {x}); }
Value minimum(const Value& x, const Value& y) { return make(Op::minimum, {x, y}); }
Value maximum(const Value& x, const Value& y) { return make(Op::maximum, {x, y}); }
Value clamp(const Value& x, const Value& low, const Value& high) { return minimum(maximum(x, low), high); }
Value exp(const Value& x) { return make(Op::exp, {x}); }
Value tanh(const Value& x) { return make(Op::tanh, {x}); }
Value sigmoid(const Value& x) { return make(Op::sigmoid, {x}); }
Value relu(const Value& x) { return make(Op::relu, {x}); }
Value silu(const Value& x) { return make(Op::silu, {x}); }
Value gelu(const Value& x) { return make(Op::gelu, {x}); }
Value gelu_tanh(const Value& x) { return make(Op::gelu_tanh, {x}); }
Value sum(const Value& x, int axis) { return make(Op::sum, {x, Value(axis)}); }

Value cast(const Value& x, Dtype dtype) {
  if (!fusion::is_element_type(dtype))
    reject("cannot cast to {}; expected {}", to_string(dtype), fusion::element_types);
  return make(Op::cast, {x}, dtype);
}

std::array<Value, 2> to_nvfp4(const Value& x) { return {make(Op::nvfp4_values, {x}), make(Op::nvfp4_scales, {x})}; }

std::array<Value, 2> to_blocked_nvfp4(const Value& x) {
  return {make(Op::nvfp4_values, {x}), make(Op::nvfp4_blocked_scales, {x})};
}

std::vector<Value> fusion::call(std::string_view function, std::span<const Value> arguments) {
  const auto expect = [&](std::size_t count) {
    if (arguments.size() != count)
      reject("{} takes {} argument{}, and was given {}", function, count, count == 1 ? "" : "s", arguments.size());
  };
  if (function == "sum" && arguments.size() == 1) return {sum(arguments[0])};
  if (function == "clamp") {
    expect(3);
    return {clamp(arguments[0], arguments[1], arguments[2])};
  }
  if (function == "to_nvfp4" || function == "to_blocked_nvfp4") {
    expect(1);
    const std::array<Value, 2> both = (function == "to_nvfp4" ? to_nvfp4 : to_blocked_nvfp4)(arguments[0]);
    return {both.begin(), both.end()};
  }
  const Op op = op_named(function);
  expect(traits_of(op).operands);
  if (op == Op::transpose) return {transpose(arguments[0])};
  return {op == Op::negate ? -arguments[0] : make(op, {arguments.begin(), arguments.end()})};
}

}  // namespace preheat
