#include "kernels/fusion/gradient/gradient_arrays.hpp"

#include <algorithm>

#include "kernels/fusion/gradient/derivative.hpp"
#include "util/fail.hpp"

namespace preheat::fusion {
namespace {

void expect_count(std::string_view what, std::size_t expected, std::size_t given) {
  if (expected != given) reject("the backward pass takes {} {}, and was given {}", expected, what, given);
}

bool is_row_major(const ArrayView& array) {
  if (std::ranges::count(array.shape, 0) != 0) return true;
  std::int64_t expected = 1;
  for (std::size_t i = array.strides.size(); i-- > 0; expected *= array.shape[i]) {
    if (array.shape[i] != 1 && array.strides[i] != expected) return false;
  }
  return true;
}

}  // namespace

BoundGradients::BoundGradients(const Fusion& forward, const LoweredGraph& lowered, const std::vector<bool>& wanted,
                               const GradientArrays& arrays)
    : names_(forward.graph().inputs()), inputs_(arrays.inputs) {
  const std::vector<ArrayType> types = forward.output_types(inputs_);
  const std::size_t outputs = lowered.outputs.size();
  expect_count("gradients of outputs", outputs, arrays.output_gradients.size());
  expect_count("saved values", types.size() - outputs, arrays.saved.size());
  expect_count("gradients of inputs", static_cast<std::size_t>(std::ranges::count(wanted, true)),
               arrays.input_gradients.size());
  find_sizes(lowered);

  for (std::size_t i = 0; i < lowered.loads.size(); ++i) {
    TensorView view = view_of(lowered.loads[i]);
    view.tensor.dtype = lowered.dtype_to_read(i, view.tensor.dtype);
    variables[name_of(Variable::load, i)] = broadcast(view, extents_.rows, extents_.columns);
  }
  for (std::size_t i = 0; i < arrays.saved.size(); ++i)
    add_variable(name_of(Variable::saved, i), fmt::format("saved value {}", i + 1), arrays.saved[i],
                 types[outputs + i]);
  for (std::size_t i = 0; i < outputs; ++i) {
    if (const std::optional<ArrayView>& gradient = arrays.output_gradients[i])
      add_variable(name_of(Variable::output_gradient, i), "the gradient of " + lowered.outputs[i].name, *gradient,
                   types[i]);
  }
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) add_gradient(i, arrays.input_gradients[gradients_.size()]);
  }
}

void BoundGradients::find_sizes(const LoweredGraph& lowered) {
  const TensorView a = view_of(lowered.a);
  const TensorView b = view_of(lowered.products[0].b);
  // `output_types` has checked that the operands' batches broadcast against each other.
  batch_.assign(std::max(a.shape.size(), b.shape.size()) - 2, 1);
  for (const TensorView* operand : {&a, &b}) {
    std::transform(operand->shape.rbegin() + 2, operand->shape.rend(), batch_.rbegin(), batch_.rbegin(),
                   [](std::int64_t own, std::int64_t size) { return own == 1 ? size : own; });
  }
  extents_ = {count_elements(batch_, "the batch"), a.shape.rbegin()[1], b.shape.back()};
  depth_ = a.shape.back();
  operand_dtype_ = a.tensor.dtype;
  device_ = std::get<ArrayView>(inputs_[lowered.a.input]).device;
}

Shape BoundGradients::batched(std::int64_t rows, std::int64_t columns) const {
  Shape shape = batch_;
  shape.insert(shape.end(), {rows, columns});
  return shape;
}

TensorView BoundGradients::view_of(const InputRef& use) const {
  return {names_[use.input], inputs_[use.input], use.view};
}

Tensor BoundGradients::input(const InputRef& use, std::int64_t rows, std::int64_t columns) const {
  return broadcast(view_of(use), rows, columns);
}

Tensor BoundGradients::broadcast(const TensorView& view, std::int64_t rows, std::int64_t columns) const {
  const Shape shape = batched(rows, columns);
  if (!is_element_type(view.tensor.dtype) || !view.broadcasts_to(shape))
    reject("{}; expected {} that broadcasts to {}", view.describe(), element_types, describe(shape));
  return view.broadcast_to(shape);
}

void BoundGradients::check(const std::string& what, const ArrayView& array, const ArrayType& type) {
  const TensorView view(what, array);
  if (array.dtype != type.dtype || view.shape != type.shape)
    reject("{}; expected {}{}", view.describe(), short_name(type.dtype), describe(type.shape));
  if (device_ && array.device && array.device != device_)
    reject("{} is on device {}, and the inputs on {}", what, *array.device, *device_);
}

void BoundGradients::add_variable(std::string name, const std::string& what, const ArrayView& array,
                                  const ArrayType& type) {
  check(what, array, type);
  Tensor tensor = TensorView(what, array).broadcast_to(batched(extents_.rows, extents_.columns));
  tensor.name = {};  // It would point into `what`.
  variables[std::move(name)] = tensor;
}

void BoundGradients::add_gradient(std::size_t input, const ArrayView& array) {
  const std::string what = "the gradient of " + names_[input];
  const auto* own = std::get_if<ArrayView>(&inputs_[input]);
  if (own == nullptr) reject("{} is a number, which has no gradient", names_[input]);
  check(what, array, {own->dtype, {own->shape.begin(), own->shape.end()}});
  if (!is_row_major(array)) reject("{} has the strides {}, and must be contiguous", what, describe(array.strides));
  if (array.read_only) reject("{} is read-only", what);
  gradients_[input] = {array};
}

std::vector<ArrayView> BoundGradients::plan_writes(const std::vector<InputRef>& uses) {
  std::vector<ArrayView> to_clear;
  for (auto& [input, gradient] : gradients_) {
    std::vector<TensorView> parts;
    for (const InputRef& use : uses) {
      if (use.input == input) parts.emplace_back(names_[input], gradient.array, use.view);
    }
    const auto size_of_part = [&](std::size_t i) { return i < parts.size() ? count_elements(parts[i].shape, "") : -1; };
    const std::int64_t size = count_elements(gradient.array.shape, "");
    if (size_of_part(0) == size) {
      gradient.overwrites = 1;
    } else if (2 * size_of_part(0) == size && size_of_part(1) >= 0 && parts[0].shape == parts[1].shape &&
               parts[0].strides == parts[1].strides && parts[0].tensor.data != parts[1].tensor.data) {
      gradient.overwrites = 2;  // These are the two halves, as of a stacked weight.
    } else {
      to_clear.push_back(gradient.array);
    }
  }
  return to_clear;
}

Destination BoundGradients::destination(const InputRef& use, std::int64_t rows, std::int64_t columns) {
  Gradient& gradient = gradients_.at(use.input);
  return {TensorView(names_[use.input], gradient.array, use.view).broadcast_to(batched(rows, columns)),
          gradient.overwrites-- <= 0};
}

}  // namespace preheat::fusion
