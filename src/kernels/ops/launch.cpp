// Implements `Operator::plan`, `output_types` and `run`. `run` is on the launch path, so it allocates nothing for an
// operator of up to 16 parameters.
#include <algorithm>
#include <array>
#include <bit>
#include <memory_resource>

#include "kernels/ops/contents.hpp"
#include "util/config.hpp"

namespace preheat {
namespace {

/// An operator together with the inputs of one call. The constructor checks their dtypes and shapes, and chooses the
/// variant. The methods then compute and check the other sizes of the launch. Indices count over all parameters.
class BoundInputs {
 public:
  using Size = std::int64_t;

  BoundInputs(const Operator::Contents& op, const std::vector<ArrayView>& inputs)
      : variant(op.variant_for(inputs.size(), [&](std::size_t i) { return inputs[i].dtype; })),
        op_(op),
        inputs_(inputs) {
    ops::check_shapes(op, *this);
  }

  // These are what `ops::evaluate` and `ops::check_shapes` require.
  static Size number(Size value) { return value; }
  static Size apply(ops::SizeExpr::Kind kind, Size x, Size y) { return calculate(kind, x, y); }
  [[nodiscard]] std::span<const Size> shape(std::size_t input) const { return inputs_[input].shape; }
  [[nodiscard]] Dtype dtype(std::size_t index) const { return parameter(index).dtype.value_or(variant.dtype); }
  [[nodiscard]] Size item_size(std::size_t index) const { return size_of(dtype(index)); }
  void check_dimension(std::size_t input, std::size_t axis, Size found, Size wanted) const {
    if (found == wanted) return;
    reject("'{}' of {} has the shape [{}]; its dimension {} must be {}", parameter(input).name, op_.spec.name,
           fmt::join(shape(input), ", "), axis, wanted);
  }

  [[nodiscard]] std::size_t first_output() const {
    return op_.declaration.parameters.size() - op_.declaration.outputs.size();
  }

  [[nodiscard]] ArrayType type_of(std::size_t output) const {
    ArrayType type{dtype(output)};
    for_each_size(op_.declaration, parameter(output), *this, [&](Size size) { type.shape.push_back(size); });
    if (type.shape.size() > limits::operator_rank ||
        std::ranges::any_of(type.shape, [](Size size) { return size < 0; })) {
      reject("'{}' of {} would have the shape [{}]; expected at most {} sizes, of 0 or more", parameter(output).name,
             op_.spec.name, fmt::join(type.shape, ", "), limits::operator_rank);
    }
    return type;
  }

  [[nodiscard]] std::vector<ArrayType> output_types() const {
    std::vector<ArrayType> types(op_.declaration.outputs.size());
    for (std::size_t i = 0; i < types.size(); ++i) types[i] = type_of(first_output() + i);
    return types;
  }

  /// Checks an output's dtype and shape, and returns whether it has any elements.
  [[nodiscard]] bool check_output(std::size_t output, const ArrayView& array) const {
    if (array.dtype != dtype(output)) op_.reject_dtype(output, array.dtype, &variant);
    std::size_t axis = 0;
    bool fits = true;
    for_each_size(op_.declaration, parameter(output), *this, [&](Size size) {
      fits = fits && axis < array.shape.size() && array.shape[axis] == size;
      ++axis;
    });
    if (!fits || axis != array.shape.size()) {
      reject("'{}' of {} has the shape [{}]; expected [{}]", parameter(output).name, op_.spec.name,
             fmt::join(array.shape, ", "), fmt::join(type_of(output).shape, ", "));
    }
    return std::ranges::count(array.shape, 0) == 0;
  }

  void check_alignment(std::size_t index, const ArrayView& array) const {
    const auto alignment = static_cast<std::uintptr_t>(op_.spec.alignment);
    if (alignment == 0 || std::bit_cast<std::uintptr_t>(array.data) % alignment == 0) return;
    reject("'{}' of {} starts at {}, which is not a multiple of the alignment, {}", parameter(index).name,
           op_.spec.name, array.data, alignment);
  }

  [[nodiscard]] std::int32_t extra(std::size_t index) const {
    const Size value = evaluate(parameter(index).sizes[0], *this);
    if (!std::in_range<std::int32_t>(value))
      reject("'{}' of {} would be {}, which does not fit in int32", parameter(index).name, op_.spec.name, value);
    return static_cast<std::int32_t>(value);
  }

  /// `has_work` says that some output has elements. Only if none has may the grid be empty, since nothing is launched.
  [[nodiscard]] Dim3 grid(bool has_work) const {
    const std::vector<ops::SizeExpr>& sizes = op_.declaration.grid;
    const Dim3 grid(evaluate(sizes[0], *this), evaluate(sizes[1], *this), evaluate(sizes[2], *this));
    if (std::min({grid.x, grid.y, grid.z}) >= (has_work ? 1 : 0) && grid.x <= INT32_MAX &&
        std::max(grid.y, grid.z) <= 65535)
      return grid;
    reject("the grid of {} would be ({}, {}, {}); expected from (1, 1, 1) to (2147483647, 65535, 65535)", op_.spec.name,
           grid.x, grid.y, grid.z);
  }

  [[nodiscard]] std::int32_t shared_bytes(bool has_work) const {
    const Size bytes = evaluate(op_.declaration.shared_bytes, *this);
    ops::check_shared_memory(bytes, variant.ptx_info.static_shared_bytes, op_.target);
    if (has_work && variant.ptx_info.uses_dynamic_shared && bytes == 0)
      reject("{} uses .extern .shared, and its dynamic shared memory would be 0 bytes", op_.spec.name);
    return static_cast<std::int32_t>(bytes);
  }

  const Operator::Contents::Variant& variant;

 private:
  [[nodiscard]] const ops::DeclaredParameter& parameter(std::size_t index) const {
    return op_.declaration.parameters[index];
  }

  const Operator::Contents& op_;
  const std::vector<ArrayView>& inputs_;
};

}  // namespace

std::vector<ArrayType> Operator::output_types(const std::vector<ArrayView>& inputs) const {
  return BoundInputs(*contents_, inputs).output_types();
}

OperatorLaunch Operator::plan(const std::vector<ArrayView>& inputs) const {
  const BoundInputs bound(*contents_, inputs);
  std::vector<std::int32_t> extras;
  for (std::size_t i = inputs.size(); i < bound.first_output(); ++i) extras.push_back(bound.extra(i));
  std::vector<ArrayType> types = bound.output_types();
  const bool has_work =
      std::ranges::any_of(types, [](const ArrayType& type) { return std::ranges::count(type.shape, 0) == 0; });
  return {bound.variant.ptx_info.entry,
          bound.variant.kernel.artifact().code(),
          bound.grid(has_work),
          contents_->spec.block,
          bound.shared_bytes(has_work),
          std::move(extras),
          std::move(types)};
}

void Operator::run(const std::vector<ArrayView>& inputs, const std::vector<ArrayView>& outputs,
                   CUstream_st* stream) const {
  const BoundInputs bound(*contents_, inputs);
  contents_->check_count(outputs.size(), contents_->declaration.outputs, "output");
  bool has_work = false;
  for (std::size_t i = 0; i < outputs.size(); ++i) has_work |= bound.check_output(bound.first_output() + i, outputs[i]);
  if (!has_work) return;

  std::array<std::byte, 16 * sizeof(Argument)> buffer;
  std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
  std::pmr::vector<Argument> arguments(&memory);
  arguments.reserve(contents_->declaration.parameters.size());
  const auto add = [&](const ArrayView& array) {
    bound.check_alignment(arguments.size(), array);
    arguments.push_back(Argument::of(array));
  };
  std::ranges::for_each(inputs, add);
  std::array<std::int32_t, limits::operator_parameters> extras;  // Uninitialised: each is written before use.
  for (std::size_t i = inputs.size(); i < bound.first_output(); ++i)
    arguments.push_back(Argument::of(extras[i] = bound.extra(i)));
  std::ranges::for_each(outputs, add);
  bound.variant.kernel.launch_with({.grid = bound.grid(true),
                                    .block = contents_->spec.block,
                                    .shared_bytes = static_cast<std::size_t>(bound.shared_bytes(true)),
                                    .stream = stream},
                                   arguments);
}

}  // namespace preheat
