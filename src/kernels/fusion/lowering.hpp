// Lowers a graph to the one shape that executors can generate: a matmul of inputs, or two that share their first
// operand, followed by an epilogue of elementwise steps. Lowering knows no dtypes or sizes; binding.hpp adds those.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "kernels/fusion/ops.hpp"

namespace preheat::fusion {

/// A change to how an input is viewed, which moves no data.
struct ViewStep {
  Op op;  ///< `transpose`, `first_half` or `second_half`.
  int axis = -1;
  /// The graph splits a value that was computed from this input, and not the input itself. The input may then be
  /// broadcast along the axis, in which case both halves see all of it.
  bool may_broadcast = false;

  friend bool operator==(const ViewStep&, const ViewStep&) = default;
};

/// A reference to one of the graph's inputs.
struct InputRef {
  std::size_t input = 0;
  std::vector<ViewStep> view{};     ///< These are applied in order.
  std::optional<float> constant{};  ///< A scale of `scaled_matmul` may be this constant, in place of an input.

  friend bool operator==(const InputRef&, const InputRef&) = default;
};

/// One statement of the epilogue, which computes an f32 value. `Op::matmul` stands for an accumulator, with any scales
/// applied.
struct Step {
  Op op = Op::matmul;
  std::vector<std::size_t> operands{};  ///< Indices of earlier steps.
  /// For `Op::input` this is an index into `LoweredGraph::loads`, and for `Op::matmul` into `LoweredGraph::products`.
  std::size_t load = 0;
  float constant = 0;           ///< The value of `Op::constant`.
  Dtype dtype = Dtype::opaque;  ///< The type that `Op::cast` rounds to.
  std::size_t node = 0;         ///< The graph's node that this computes, by which a gradient asks for it to be saved.
  std::optional<Op> half{};     ///< Which half of that node's value, if not all of it.
};

/// How an output stores its values. The quantised ones are in the order of their operations in `Op`.
enum class Encoding : std::uint8_t {
  plain,
  nvfp4_values,
  nvfp4_scales,
  nvfp4_blocked_scales,
  fp8_block_values,
  fp8_block_scales,
  row_reduction,     ///< Each row is reduced to one value, so the output is M by 1.
  column_reduction,  ///< Each column is reduced to one value, so the output is 1 by N.
};

inline bool is_reduction(Encoding encoding) { return encoding >= Encoding::row_reduction; }

/// An output of the graph. A store rounds anyway, so a final `cast` sets `dtype` and is not a step.
struct Output {
  std::size_t step = 0;
  Op op = Op::cast;              ///< The quantisation or the reduction that gives the output, or else `cast`.
  int axis = -1;                 ///< A reduction's axis, as the user gave it.
  std::optional<Dtype> dtype{};  ///< If this is empty, the matmul's operands decide the dtype.
  std::string name{};            ///< What messages call it, such as "output 2".

  /// Returns the encoding when the matmul's result has `rank` dimensions. Throws if the axis is not one of its last
  /// two.
  [[nodiscard]] Encoding encoding(std::size_t rank) const;
  /// Returns the dtype when the matmul's first operand has this one.
  [[nodiscard]] Dtype dtype_for(Dtype operand) const;
};

/// The second operand of a matmul, with its scale if the matmul is scaled.
struct Product {
  InputRef b;
  std::optional<InputRef> scale{};

  friend bool operator==(const Product&, const Product&) = default;
};

struct LoweredGraph {
  InputRef a;
  std::optional<InputRef> scale_a;
  std::optional<InputRef> offsets;  ///< Only a grouped matmul has these.
  /// What `a` is multiplied by. There is one, or two in a gated layer, and each has an accumulator.
  std::vector<Product> products;
  std::vector<InputRef> loads;  ///< The inputs that the epilogue reads.
  std::vector<Step> steps;      ///< Every step leads to an output.
  std::vector<Output> outputs;
  std::vector<int> chunk_axes;  ///< The axes along which computed values are split. Each must turn out to be the last.
  int cost = 0;                 ///< The sum of `OpTraits::cost` over the epilogue.
  /// The steps and outputs as text without names. It is part of the keys in packs, so its spelling cannot change.
  std::string spec;

  /// If a step is `1 + erf(x)`, as in GELU and its gradient, returns the step of x. One cheaper function computes both.
  [[nodiscard]] std::optional<std::size_t> argument_of_one_plus_erf(const Step& step) const;

  /// Returns the dtype as which a kernel reads a load that is `given`. Kernels have no bool, but the byte of `true` is
  /// also an FP8 number other than 0. That will do for a mask: a load that is only tested, by `where` or against 0.
  [[nodiscard]] Dtype dtype_to_read(std::size_t load, Dtype given) const;
};

/// Returns the lowered graph, or else the reason why no executor can take the graph.
std::variant<LoweredGraph, std::string> lower(const Graph& graph);

}  // namespace preheat::fusion
