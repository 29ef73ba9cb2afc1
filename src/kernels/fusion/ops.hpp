// The operations of a graph, and what is known of each.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <preheat/graph.hpp>

namespace preheat::fusion {

/// From `cast` on, they are elementwise.
enum class Op : std::uint8_t {
  input,
  constant,
  transpose,
  matmul,
  scaled_matmul,
  sum,
  nvfp4_values,
  nvfp4_scales,
  nvfp4_blocked_scales,
  cast,
  add,
  subtract,
  multiply,
  divide,
  negate,
  abs,
  minimum,
  maximum,
  exp,
  tanh,
  sigmoid,
  relu,
  silu,
  gelu,
  gelu_tanh,
};

struct OpFacts {
  std::string_view name;  ///< Packs hold it, so it cannot change. Device code has a function of this name.
  std::size_t operands;
  int cost = 0;  ///< About how many instructions it takes for an element.
  bool commutes = false;
  char symbol = 0;  ///< If it is written as an operator.
};

const OpFacts& facts_of(Op op);
inline bool is_elementwise(Op op) { return op >= Op::cast; }
inline bool is_matmul(Op op) { return op == Op::matmul || op == Op::scaled_matmul; }
inline bool is_nvfp4(Op op) { return op >= Op::nvfp4_values && op <= Op::nvfp4_blocked_scales; }

/// What elementwise operations can read, write and round to.
bool is_element_type(Dtype dtype);
constexpr std::string_view element_types = "f32, f16, bf16, e4m3 or e5m2";

/// The function that an expression calls by this name, with all its results. `cast` is not among them. Throws if there
/// is none, or it takes another number of arguments.
std::vector<Value> call(std::string_view function, std::span<const Value> arguments);

}  // namespace preheat::fusion
