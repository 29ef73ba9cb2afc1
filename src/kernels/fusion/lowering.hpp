// A graph in the one form that executors generate: a matmul of inputs, and then elementwise steps.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/fusion/ops.hpp"

namespace preheat::fusion {

/// An input as an operation sees it.
struct InputRef {
  std::size_t input = 0;
  bool transposed = false;
  std::optional<float> constant{};  ///< In place of an input; only a scale may be one.
};

/// One value of the epilogue, in f32. `Op::matmul` is the accumulator, with any scales applied.
struct Step {
  Op op = Op::matmul;
  std::vector<std::size_t> operands{};  ///< Earlier steps.
  std::size_t load = 0;                 ///< Of `Op::input`.
  float constant = 0;                   ///< Of `Op::constant`.
  Dtype dtype = Dtype::opaque;          ///< Of `Op::cast`.
};

enum class Encoding : std::uint8_t { plain, nvfp4_values, nvfp4_scales, nvfp4_blocked_scales };

/// An output. Storing it rounds it, so a last `cast` is no step.
struct Result {
  std::size_t step = 0;
  Encoding encoding = Encoding::plain;
  std::optional<Dtype> dtype{};  ///< Empty means that it follows the matmul's operands.
  std::string name{};            ///< For messages.
};

struct LoweredGraph {
  InputRef a;
  InputRef b;
  std::vector<InputRef> scales;  ///< Those of `a` and `b`, or none.
  std::vector<InputRef> loads;
  std::vector<Step> steps;  ///< Each is used, and one is the accumulator.
  std::vector<Result> outputs;
  int cost = 0;      ///< Of them all, for an element.
  std::string text;  ///< Of the steps and results, for a kernel's spec.
};

/// The form, or else why the graph has none.
std::variant<LoweredGraph, std::string> lower(const Graph& graph);

}  // namespace preheat::fusion
