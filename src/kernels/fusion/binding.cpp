#include "kernels/fusion/binding.hpp"

#include <algorithm>

#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/scale_binding.hpp"
#include "util/fail.hpp"

namespace preheat::fusion {
namespace {

/// The kernels count the rows and the rows of tiles of all groups in 32 bits.
constexpr std::int64_t max_grouped_size = std::int64_t{1} << 30;

/// Turns a batch that shares B into one tall matrix, which wastes fewer partial tiles. That is possible only if, in
/// every tensor that has M rows, each batch starts one row stride after the last row of the batch before.
void fold_batch(Problem& problem) {
  if (problem.batch < 2 || problem.b.batch_stride != 0 || problem.has_store(Encoding::column_reduction)) return;
  if (problem.second_b && problem.second_b->batch_stride != 0) return;
  std::vector<Tensor*> with_rows{&problem.a};
  for (Tensor& scales : problem.block_scales) {
    if (&scales == problem.block_scales.data()) {
      with_rows.push_back(&scales);
    } else if (scales.batch_stride != 0) {
      return;
    }
  }
  for (auto* tensors : {&problem.loads, &problem.stores}) {
    for (Tensor& tensor : *tensors) with_rows.push_back(&tensor);
  }
  const auto rows_continue = [&](const Tensor* tensor) {
    return !tensor->blocked && (problem.m == 1 || tensor->batch_stride == problem.m * tensor->row_stride);
  };
  if (!std::ranges::all_of(with_rows, rows_continue)) return;
  for (Tensor* tensor : with_rows) {
    if (problem.m == 1) tensor->row_stride = tensor->batch_stride;
    tensor->batch_stride = 0;
  }
  problem.m *= std::exchange(problem.batch, 1);
}

/// The constructor checks the matmul's operands and finds the sizes, which is all that `output_type` needs.
/// `make_problem` checks the other arrays, and may be called once.
class Binder {
 public:
  Binder(const Graph& graph, const LoweredGraph& lowered, const std::vector<FusionInput>& inputs)
      : names_(graph.inputs()),
        lowered_(lowered),
        inputs_(inputs),
        operands_(lowered, view_of(lowered.a), view_of(lowered.products[0].b),
                  lowered.products.size() == 2 ? std::optional(view_of(lowered.products[1].b)) : std::nullopt),
        problem_{.lowered = &lowered,
                 .batch = count_elements(operands_.batch, "the batch"),
                 .m = operands_.m,
                 .n = operands_.n,
                 .k = operands_.k,
                 .groups = operands_.groups.value_or(0)} {}

  [[nodiscard]] ArrayType output_type(std::size_t index) const {
    const Output& output = lowered_.outputs[index];
    const Dtype dtype = output.dtype_for(operands_.a.tensor.dtype);
    const Encoding encoding = output.encoding(operands_.result_shape.size());
    if (is_nvfp4(output.op) && problem_.n % nvfp4_block_size != 0)
      reject("{} is NVFP4, in blocks of {} columns, and there are {}", output.name, nvfp4_block_size, problem_.n);
    if (output.op == Op::amax && (encoding == Encoding::row_reduction ? problem_.n : problem_.m) == 0)
      reject("{} is the largest of no values, since the matmul's result is {}", output.name,
             describe(operands_.result_shape));
    const std::int64_t columns = problem_.store_columns(encoding);
    if (encoding == Encoding::nvfp4_blocked_scales)
      return {dtype, operands_.batched_shape({blocked_size(problem_.m, columns)})};
    return {dtype, operands_.batched_shape({problem_.store_rows(encoding), columns})};
  }

  Problem make_problem(const std::vector<ArrayView>& outputs) {
    const std::int64_t elements_of_k = operands_.a.shape.back();
    problem_.a = operands_.a.broadcast_to(operands_.batched_shape({problem_.m, elements_of_k}));
    problem_.b = transposed(operands_.b.broadcast_to(operands_.shape_for_each_b({elements_of_k, problem_.n})));
    if (operands_.second_b)
      problem_.second_b =
          transposed(operands_.second_b->broadcast_to(operands_.shape_for_each_b({elements_of_k, problem_.n})));
    if (lowered_.offsets) add_offsets(view_of(*lowered_.offsets));
    for (std::size_t i = 0; i < lowered_.loads.size(); ++i) add_load(i);
    if (lowered_.scale_a) add_scales(view_of(*lowered_.scale_a));
    for (std::size_t i = 0; i < lowered_.outputs.size(); ++i) {
      const ArrayType type = output_type(i);
      add_store(i, type, outputs.empty() ? ArrayView{.dtype = type.dtype, .shape = type.shape} : outputs[i]);
    }
    fold_batch(problem_);
    return std::move(problem_);
  }

 private:
  [[nodiscard]] TensorView view_of(const InputRef& ref) const {
    if (ref.constant) return {"a scale", static_cast<double>(*ref.constant)};
    return {names_[ref.input], inputs_[ref.input], ref.view};
  }

  void add_offsets(const TensorView& view) {
    if (view.tensor.dtype != Dtype::int32 || view.shape != Shape{problem_.groups})
      reject("{}; expected i32[{}], with the end of each of {}'s groups", view.describe(), problem_.groups,
             operands_.b.tensor.name);
    if (std::max(problem_.m, problem_.groups) > max_grouped_size)
      reject("{} and {}; a grouped matmul has at most {} rows and groups", operands_.a.describe(),
             operands_.b.describe(), max_grouped_size);
    problem_.offsets = view.broadcast_to({1, problem_.groups});
  }

  void add_load(std::size_t index) {
    const TensorView view = view_of(lowered_.loads[index]);
    const Dtype dtype = lowered_.dtype_to_read(index, view.tensor.dtype);
    if (dtype == Dtype::boolean)
      reject("{}; a bool can only be a condition, so write where(mask, x, 0) for x * mask", view.describe());
    if (!is_element_type(dtype)) reject("{}; expected {}", view.describe(), element_types);
    const bool is_for_each_group = lowered_.offsets && view.shape.size() == 3;
    const Shape target = is_for_each_group ? operands_.shape_for_each_b({1, problem_.n}) : operands_.result_shape;
    if (!view.broadcasts_to(target)) {
      reject("{}, which does not broadcast to {} {}", view.describe(),
             is_for_each_group ? "a row for each group," : "the matmul's", describe(target));
    }
    problem_.loads.push_back(view.broadcast_to(target));
    problem_.loads.back().dtype = dtype;
  }

  void add_scales(const TensorView& of_a) {
    std::vector<TensorView> scales{of_a};
    for (const Product& product : lowered_.products) {
      if (product.scale) scales.push_back(view_of(*product.scale));
    }
    bind_scales(operands_, scales, problem_);
  }

  void add_store(std::size_t index, const ArrayType& type, const ArrayView& array) {
    const Output& output = lowered_.outputs[index];
    TensorView view(output.name, array);
    if (view.shape != type.shape || (array.dtype != type.dtype && !(is_fp4(array.dtype) && is_fp4(type.dtype)))) {
      reject("{}; expected {}{}{}", view.describe(), short_name(type.dtype), describe(type.shape),
             view.shape == type.shape && !output.dtype && !is_quantisation(output.op)
                 ? ", or a cast at the end of the graph"
                 : "");
    }
    if (array.read_only) reject("{} is read-only", output.name);
    view.tensor.dtype = type.dtype;
    view.tensor.encoding = output.encoding(operands_.result_shape.size());
    problem_.stores.push_back(view.tensor.encoding == Encoding::nvfp4_blocked_scales
                                  ? operands_.as_blocked(std::move(view))
                                  : view.broadcast_to(type.shape));
  }

  const std::vector<std::string>& names_;
  const LoweredGraph& lowered_;
  const std::vector<FusionInput>& inputs_;
  Operands operands_;
  Problem problem_;
};

}  // namespace

std::vector<ArrayType> output_types(const Graph& graph, const LoweredGraph& lowered,
                                    const std::vector<FusionInput>& inputs) {
  const Binder binder(graph, lowered, inputs);
  std::vector<ArrayType> types(lowered.outputs.size());
  for (std::size_t i = 0; i < types.size(); ++i) types[i] = binder.output_type(i);
  return types;
}

Problem bind(const Graph& graph, const LoweredGraph& lowered, const std::vector<FusionInput>& inputs,
             const std::vector<ArrayView>& outputs) {
  return Binder(graph, lowered, inputs).make_problem(outputs);
}

}  // namespace preheat::fusion
