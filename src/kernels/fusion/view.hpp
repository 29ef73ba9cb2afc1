// An input or an output as the graph sees it, and how it is broadcast.
#pragma once

#include "kernels/fusion/problem.hpp"

namespace preheat::fusion {

using Shape = std::vector<std::int64_t>;

/// Such as "[4096, 128]".
std::string describe(std::span<const std::int64_t> shape);

struct View {
  /// Throws if the array describes itself wrongly.
  View(std::string_view name, const FusionInput& input, bool transposed = false);

  /// Such as "w.T is bf16[64, 128]".
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] bool broadcasts_to(const Shape& whole) const;
  /// Broadcast to `whole`, whose leading dimensions become one. Throws if the strides do not allow that.
  [[nodiscard]] Tensor over(const Shape& whole) const;
  /// Gives it one more dimension, of size 1, at the end.
  void extend();

  Tensor tensor;  ///< But for its strides.
  Shape shape;
  Shape strides;
  bool is_transposed = false;
};

/// Throws if that passes 2^48.
std::int64_t count_elements(std::span<const std::int64_t> shape, std::string_view name);

}  // namespace preheat::fusion
