// Binds the arrays of a backward pass: checks them, and views each as a batch of matrices.
#pragma once

#include <map>

#include <preheat/fusion_gradient.hpp>

#include "kernels/fusion/gradient/launches.hpp"
#include "kernels/fusion/view.hpp"

namespace preheat::fusion {

/// It points into all that its constructor is given.
class BoundGradients {
 public:
  /// Throws an error that names the array if one does not fit.
  BoundGradients(const Fusion& forward, const LoweredGraph& lowered, const std::vector<bool>& wanted,
                 const GradientArrays& arrays);

  /// Returns the extents of the epilogue's values.
  [[nodiscard]] const Extents& extents() const { return extents_; }
  [[nodiscard]] std::size_t rank() const { return batch_.size() + 2; }
  /// Returns the matmul's K.
  [[nodiscard]] std::int64_t depth() const { return depth_; }
  [[nodiscard]] Dtype operand_dtype() const { return operand_dtype_; }
  [[nodiscard]] std::optional<int> device() const { return device_; }
  [[nodiscard]] bool is_wanted(const InputRef& use) const { return gradients_.contains(use.input); }

  /// Returns an input as the graph uses it, broadcast to a batch of matrices of this size.
  [[nodiscard]] Tensor input(const InputRef& use, std::int64_t rows, std::int64_t columns) const;

  /// Takes all the uses that will add to a gradient, in their order. Returns the gradients that those do not wholly
  /// overwrite, which must be cleared first.
  std::vector<ArrayView> plan_writes(const std::vector<InputRef>& uses);
  /// Returns where the gradient of the next use of an input goes.
  Destination destination(const InputRef& use, std::int64_t rows, std::int64_t columns);

  /// The tensor of each variable of derivative.hpp.
  std::map<std::string, Tensor> variables;

 private:
  struct Gradient {
    ArrayView array;
    int overwrites = 0;  ///< How many of the next uses overwrite their part. The rest add to it.
  };

  [[nodiscard]] TensorView view_of(const InputRef& use) const;
  [[nodiscard]] Tensor broadcast(const TensorView& view, std::int64_t rows, std::int64_t columns) const;
  void find_sizes(const LoweredGraph& lowered);
  void add_variable(std::string name, const std::string& what, const ArrayView& array, const ArrayType& type);
  void add_gradient(std::size_t input, const ArrayView& array);
  void check(const std::string& what, const ArrayView& array, const ArrayType& type);
  [[nodiscard]] Shape batched(std::int64_t rows, std::int64_t columns) const;

  const std::vector<std::string>& names_;
  const std::vector<FusionInput>& inputs_;
  Shape batch_;
  Extents extents_{};
  std::int64_t depth_ = 0;
  Dtype operand_dtype_ = Dtype::opaque;
  std::optional<int> device_;
  std::map<std::size_t, Gradient> gradients_;  ///< The key is the input's index.
};

}  // namespace preheat::fusion
