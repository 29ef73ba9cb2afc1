// Lowers a graph to the one shape that executors can generate: a matmul of two inputs, followed by an epilogue of
// elementwise steps. Lowering knows no dtypes or sizes; binding.hpp adds those.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/fusion/ops.hpp"

namespace preheat::fusion {

/// A reference to one of the graph's inputs.
struct InputRef {
  std::size_t input = 0;
  bool transposed = false;
  std::optional<float> constant{};  ///< A scale of `scaled_matmul` may be this constant, in place of an input.
};

/// One statement of the epilogue, which computes an f32 value. `Op::matmul` stands for the accumulator, with any scales
/// applied.
struct Step {
  Op op = Op::matmul;
  std::vector<std::size_t> operands{};  ///< Indices of earlier steps.
  std::size_t load = 0;                 ///< For `Op::input`, an index into `LoweredGraph::loads`.
  float constant = 0;                   ///< The value of `Op::constant`.
  Dtype dtype = Dtype::opaque;          ///< The type that `Op::cast` rounds to.
};

/// How an output stores its values. The last three are in the order of their operations in `Op`.
enum class Encoding : std::uint8_t { plain, nvfp4_values, nvfp4_scales, nvfp4_blocked_scales };

/// An output of the graph. A store rounds anyway, so a final `cast` sets `dtype` and is not a step.
struct Output {
  std::size_t step = 0;
  Encoding encoding = Encoding::plain;
  std::optional<Dtype> dtype{};  ///< If this is empty, the matmul's operands decide the dtype.
  std::string name{};            ///< What messages call it, such as "output 2".
};

struct LoweredGraph {
  InputRef a;
  InputRef b;
  std::vector<InputRef> scales;  ///< The scales of `a` and of `b` for a scaled matmul, and otherwise empty.
  std::vector<InputRef> loads;   ///< The inputs that the epilogue reads.
  std::vector<Step> steps;       ///< Every step leads to an output, and exactly one is the accumulator.
  std::vector<Output> outputs;
  int cost = 0;  ///< The sum of `OpTraits::cost` over the epilogue.
  /// The steps and outputs as text without names. It is part of the keys in packs, so its spelling cannot change.
  std::string spec;
};

/// Returns the lowered graph, or else the reason why no executor can take the graph.
std::variant<LoweredGraph, std::string> lower(const Graph& graph);

}  // namespace preheat::fusion
