#include "kernels/fusion/binding.hpp"

#include <algorithm>

#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/view.hpp"
#include "util/fail.hpp"

namespace preheat::fusion {
namespace {

bool is_half(Dtype dtype) { return dtype == Dtype::float16 || dtype == Dtype::bfloat16; }
/// Also accepts bytes, because that is how libraries without an FP4 type hold it.
bool is_fp4(Dtype dtype) { return dtype == Dtype::float4_e2m1fn_x2 || dtype == Dtype::uint8; }

Tensor transposed(Tensor tensor) {
  std::swap(tensor.row_stride, tensor.column_stride);
  return tensor;
}

/// Turns a batch that shares B into one tall matrix, which wastes fewer partial tiles. That is possible only if, in
/// every tensor that has M rows, each batch starts one row stride after the last row of the batch before.
void fold_batch(Problem& problem) {
  if (problem.batch < 2 || problem.b.batch_stride != 0) return;
  std::vector<Tensor*> with_rows{&problem.a};
  if (problem.is_nvfp4()) {
    if (problem.block_scales[1].batch_stride != 0) return;
    with_rows.push_back(problem.block_scales.data());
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
      : names_(graph.inputs()), lowered_(lowered), inputs_(inputs), a_(view_of(lowered.a)), b_(view_of(lowered.b)) {
    check_operands();
    find_sizes();
  }

  [[nodiscard]] ArrayType output_type(std::size_t index) const {
    const Output& output = lowered_.outputs[index];
    const Dtype dtype = output.dtype.value_or(is_half(a_.tensor.dtype) ? a_.tensor.dtype : Dtype::bfloat16);
    if (output.encoding != Encoding::plain && problem_.n % nvfp4_block_size != 0)
      reject("{} is NVFP4, in blocks of {} columns, and there are {}", output.name, nvfp4_block_size, problem_.n);
    const std::int64_t columns = problem_.store_columns(index);
    if (output.encoding != Encoding::nvfp4_blocked_scales) return {dtype, batched_shape({problem_.m, columns})};
    return {dtype, batched_shape({blocked_size(problem_.m, columns)})};
  }

  Problem make_problem(const std::vector<ArrayView>& outputs) {
    const std::int64_t elements_of_k = a_.shape.back();
    problem_.a = a_.broadcast_to(batched_shape({problem_.m, elements_of_k}));
    problem_.b = transposed(b_.broadcast_to(batched_shape({elements_of_k, problem_.n})));
    for (const InputRef& ref : lowered_.loads) add_load(view_of(ref));
    for (std::size_t side = 0; side < lowered_.scales.size(); ++side) {
      if (is_fp8(a_.tensor.dtype)) {
        add_fp8_scale(view_of(lowered_.scales[side]), side == 0);
      } else {
        add_block_scales(view_of(lowered_.scales[side]), side == 0);
      }
    }
    if (problem_.is_nvfp4()) problem_.a.dtype = problem_.b.dtype = Dtype::float4_e2m1fn_x2;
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
    return {names_[ref.input], inputs_[ref.input], ref.transposed};
  }

  /// Returns the batch's dimensions followed by `last`.
  [[nodiscard]] Shape batched_shape(std::initializer_list<std::int64_t> last) const {
    Shape shape = batch_;
    shape.insert(shape.end(), last);
    return shape;
  }

  void check_operands() const {
    const bool is_scaled = !lowered_.scales.empty();
    for (const TensorView* operand : {&a_, &b_}) {
      const Dtype dtype = operand->tensor.dtype;
      if (operand->shape.size() < 2) reject("{}; a matmul's operand has two dimensions or more", operand->describe());
      if (is_scaled && !is_fp8(dtype) && !is_fp4(dtype))
        reject("{}; a scaled matmul takes e4m3, e5m2, or NVFP4 as e2m1x2 or u8", operand->describe());
      if (!is_scaled && !is_half(dtype)) {
        reject("{}; a matmul takes f16 or bf16{}", operand->describe(),
               is_fp8(dtype) || is_fp4(dtype) ? ", and scaled_matmul takes FP8 and NVFP4" : "");
      }
    }
    const Dtype a_dtype = a_.tensor.dtype;
    if (is_scaled ? is_fp8(a_dtype) != is_fp8(b_.tensor.dtype) : a_dtype != b_.tensor.dtype)
      reject("{} and {}; a matmul's operands must be of one type", a_.describe(), b_.describe());
  }

  /// Finds M, N and K, and broadcasts the operands' leading dimensions against each other to find the batch.
  void find_sizes() {
    problem_.lowered = &lowered_;
    problem_.m = a_.shape.rbegin()[1];
    problem_.n = b_.shape.back();
    problem_.k = a_.shape.back() * (is_fp4(a_.tensor.dtype) ? 2 : 1);
    if (a_.shape.back() != b_.shape.rbegin()[1]) {
      reject("{} and {}; the columns of the first must be as many as the rows of the second", a_.describe(),
             b_.describe());
    }
    batch_.resize(std::max(a_.shape.size(), b_.shape.size()) - 2, 1);
    for (const TensorView* operand : {&a_, &b_}) {
      auto size = batch_.rbegin();
      for (auto own = operand->shape.rbegin() + 2; own != operand->shape.rend(); ++own, ++size) {
        if (*size != 1 && *own != 1 && *size != *own)
          reject("{} and {}; their batches do not match", a_.describe(), b_.describe());
        if (*own != 1) *size = *own;
      }
    }
    result_shape_ = batched_shape({problem_.m, problem_.n});
    count_elements(result_shape_, "the matmul's result");
    problem_.batch = count_elements(batch_, "the batch");
  }

  void add_load(const TensorView& view) {
    if (!is_element_type(view.tensor.dtype)) reject("{}; expected {}", view.describe(), element_types);
    if (!view.broadcasts_to(result_shape_))
      reject("{}, which does not broadcast to the matmul's {}", view.describe(), describe(result_shape_));
    problem_.loads.push_back(view.broadcast_to(result_shape_));
  }

  /// Adds an FP8 scale as a load of the epilogue. A one-dimensional scale of A runs along M, unlike in broadcasting.
  void add_fp8_scale(TensorView scale, bool is_for_a) {
    const std::string given = scale.describe();
    if (is_for_a && scale.shape.size() == 1) scale.unsqueeze();
    const Shape full_shape = is_for_a ? batched_shape({problem_.m, 1}) : batched_shape({1, problem_.n});
    if (scale.tensor.dtype != Dtype::float32 || !scale.broadcasts_to(full_shape)) {
      reject("{}; the scale of {} must be one f32, or one for each of its {}, as f32{}", given,
             (is_for_a ? a_ : b_).tensor.name, is_for_a ? "rows" : "columns", describe(full_shape));
    }
    problem_.loads.push_back(scale.broadcast_to(result_shape_));
  }

  /// Adds the NVFP4 scales of an operand. Their shape tells whether they are a plain matrix or in the blocked layout.
  void add_block_scales(TensorView scales, bool is_for_a) {
    const TensorView& operand = is_for_a ? a_ : b_;
    if (problem_.k % nvfp4_block_size != 0)
      reject("{}, so K is {}; NVFP4 has blocks of {}", operand.describe(), problem_.k, nvfp4_block_size);
    const std::int64_t blocks = problem_.k / nvfp4_block_size;
    Shape plain = operand.shape;
    plain.rbegin()[is_for_a ? 0 : 1] = blocks;
    Shape blocked(plain.begin(), plain.end() - 1);
    blocked.back() = blocked_size(is_for_a ? problem_.m : problem_.n, blocks);
    const bool is_blocked = scales.shape == blocked && !scales.is_transposed;
    if (scales.tensor.dtype != Dtype::float8_e4m3fn || (scales.shape != plain && !is_blocked)) {
      reject("{}; the scales of {} must be e4m3{}, or e4m3{} in the blocked layout", scales.describe(),
             operand.tensor.name, describe(plain), describe(blocked));
    }
    if (is_blocked) {
      problem_.block_scales.push_back(as_blocked(std::move(scales)));
    } else {
      problem_.block_scales.push_back(is_for_a ? scales.broadcast_to(batched_shape({problem_.m, blocks}))
                                               : transposed(scales.broadcast_to(batched_shape({blocks, problem_.n}))));
    }
  }

  [[nodiscard]] Tensor as_blocked(TensorView scales) const {
    if (scales.shape.back() != 0 && scales.strides.back() != 1)
      reject("{}, in the blocked layout, and is not contiguous", scales.describe());
    scales.unsqueeze();
    scales.tensor.blocked = true;
    return scales.broadcast_to(batched_shape({scales.shape.rbegin()[1], 1}));
  }

  void add_store(std::size_t index, const ArrayType& type, const ArrayView& array) {
    const Output& output = lowered_.outputs[index];
    TensorView view(output.name, array);
    if (view.shape != type.shape || (array.dtype != type.dtype && !(is_fp4(array.dtype) && is_fp4(type.dtype)))) {
      reject("{}; expected {}{}{}", view.describe(), short_name(type.dtype), describe(type.shape),
             view.shape == type.shape && !output.dtype ? ", or a cast at the end of the graph" : "");
    }
    if (array.read_only) reject("{} is read-only", output.name);
    view.tensor.dtype = type.dtype;
    problem_.stores.push_back(output.encoding == Encoding::nvfp4_blocked_scales ? as_blocked(std::move(view))
                                                                                : view.broadcast_to(type.shape));
  }

  const std::vector<std::string>& names_;
  const LoweredGraph& lowered_;
  const std::vector<FusionInput>& inputs_;
  TensorView a_;
  TensorView b_;
  Shape batch_;
  Shape result_shape_;  ///< The batch's dimensions, M and N.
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
