// The operations that a graph can hold, and the table that describes them.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <preheat/graph.hpp>

namespace preheat::fusion {

/// The order matters: it indexes the table in ops.cpp, and all operations from `cast` on are elementwise. To add an
/// elementwise one, give it a row in that table and a function in device/fusion/operations.cuh.
enum class Op : std::uint8_t {
  input,
  constant,
  transpose,
  matmul,
  scaled_matmul,
  grouped_matmul,
  scaled_grouped_matmul,
  sum,  // The second operand of this and the next three is a constant, the axis.
  amax,
  first_half,
  second_half,
  nvfp4_values,
  nvfp4_scales,
  nvfp4_blocked_scales,
  fp8_block_values,
  fp8_block_scales,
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
  log,
  sqrt,
  rsqrt,
  pow,
  erf,
  less,
  less_equal,
  equal,
  not_equal,
  where,
};

struct OpTraits {
  /// The name in expressions and of the device function. It is part of the keys in packs, so it cannot change.
  std::string_view name;
  std::size_t operands;
  /// Roughly the instructions that it takes for each element. The Hopper heuristic weighs epilogues by it. It also
  /// decides the layout of a kernel's shared memory, by which kernels from packs are launched, so it cannot change.
  int cost = 0;
  bool commutes = false;
  std::string_view symbol{};  ///< The operator that spells it, or empty if it is spelled as a function.
};

const OpTraits& traits_of(Op op);
inline bool is_elementwise(Op op) { return op >= Op::cast; }
inline bool is_matmul(Op op) { return op >= Op::matmul && op <= Op::scaled_grouped_matmul; }
inline bool is_reduction(Op op) { return op == Op::sum || op == Op::amax; }
inline bool is_chunk(Op op) { return op == Op::first_half || op == Op::second_half; }
inline bool is_nvfp4(Op op) { return op >= Op::nvfp4_values && op <= Op::nvfp4_blocked_scales; }
/// Returns whether the operation gives the values or the scales of a quantised output.
inline bool is_quantisation(Op op) { return op >= Op::nvfp4_values && op <= Op::fp8_block_scales; }
inline bool is_comparison(Op op) { return op >= Op::less && op <= Op::not_equal; }
/// Returns the name of the function that has this quantisation among its two results.
std::string_view quantiser_of(Op op);

/// Returns whether an epilogue can read, write and round to this dtype. `element_types` lists those for messages.
bool is_element_type(Dtype dtype);
constexpr std::string_view element_types = "f32, f16, bf16, e4m3 or e5m2";

/// Applies the function that has this name in expressions, and returns its results: two for `chunk` and the
/// quantisations, and otherwise one. It does not know `cast`, whose second argument is not a value. Throws if there is
/// no such function, or if the number of arguments is wrong.
std::vector<Value> call(std::string_view function, std::span<const Value> arguments);

}  // namespace preheat::fusion
