// Checks arrays against a form, and makes a problem of them.
#include <algorithm>

#include "cuda/types/dtypes.hpp"
#include "kernels/fusion/view.hpp"
#include "util/fail.hpp"

namespace preheat::fusion {
namespace {

bool is_half(Dtype dtype) { return dtype == Dtype::float16 || dtype == Dtype::bfloat16; }
/// Libraries with no FP4 type hold it as bytes.
bool is_fp4(Dtype dtype) { return dtype == Dtype::float4_e2m1fn_x2 || dtype == Dtype::uint8; }

Tensor flipped(Tensor tensor) {
  std::swap(tensor.row_stride, tensor.column_stride);
  return tensor;
}

/// A batch that shares B is one tall matrix, if each tensor's rows go on from one batch to the next.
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
  const auto goes_on = [&](const Tensor* tensor) {
    return !tensor->blocked && (problem.m == 1 || tensor->batch_stride == problem.m * tensor->row_stride);
  };
  if (!std::ranges::all_of(with_rows, goes_on)) return;
  for (Tensor* tensor : with_rows) {
    if (problem.m == 1) tensor->row_stride = tensor->batch_stride;
    tensor->batch_stride = 0;
  }
  problem.m *= std::exchange(problem.batch, 1);
}

class Binder {
 public:
  Binder(const Graph& graph, const LoweredGraph& form, const std::vector<FusionInput>& inputs)
      : names_(graph.inputs()), form_(form), inputs_(inputs), a_(view_of(form.a)), b_(view_of(form.b)) {
    check_operands();
    find_sizes();
  }

  [[nodiscard]] ArrayType output_type(std::size_t index) const {
    const Result& result = form_.outputs[index];
    const Dtype dtype = result.dtype.value_or(is_half(a_.tensor.dtype) ? a_.tensor.dtype : Dtype::bfloat16);
    if (result.encoding != Encoding::plain && problem_.n % nvfp4_block_size != 0)
      reject("{} is NVFP4, in blocks of {} columns, and there are {}", result.name, nvfp4_block_size, problem_.n);
    const std::int64_t columns = problem_.store_columns(index);
    if (result.encoding != Encoding::nvfp4_blocked_scales) return {dtype, batch_of({problem_.m, columns})};
    return {dtype, batch_of({blocked_size(problem_.m, columns)})};
  }

  Problem finish(const std::vector<ArrayView>& outputs) {
    const std::int64_t elements_of_k = a_.shape.back();
    problem_.a = a_.over(batch_of({problem_.m, elements_of_k}));
    problem_.b = flipped(b_.over(batch_of({elements_of_k, problem_.n})));
    for (const InputRef& use : form_.loads) add_load(view_of(use));
    for (std::size_t side = 0; side < form_.scales.size(); ++side) {
      if (is_fp8(a_.tensor.dtype)) {
        add_fp8_scale(view_of(form_.scales[side]), side == 0);
      } else {
        add_block_scales(view_of(form_.scales[side]), side == 0);
      }
    }
    if (problem_.is_nvfp4()) problem_.a.dtype = problem_.b.dtype = Dtype::float4_e2m1fn_x2;
    for (std::size_t i = 0; i < form_.outputs.size(); ++i) {
      const ArrayType type = output_type(i);
      add_store(i, type, outputs.empty() ? ArrayView{.dtype = type.dtype, .shape = type.shape} : outputs[i]);
    }
    fold_batch(problem_);
    return std::move(problem_);
  }

 private:
  [[nodiscard]] View view_of(const InputRef& use) const {
    if (use.constant) return {"a scale", static_cast<double>(*use.constant)};
    return {names_[use.input], inputs_[use.input], use.transposed};
  }

  [[nodiscard]] Shape batch_of(std::initializer_list<std::int64_t> last) const {
    Shape shape = batch_;
    shape.insert(shape.end(), last);
    return shape;
  }

  void check_operands() const {
    const bool is_scaled = !form_.scales.empty();
    for (const View* operand : {&a_, &b_}) {
      const Dtype dtype = operand->tensor.dtype;
      if (operand->shape.size() < 2) reject("{}; a matmul's operand has two dimensions or more", operand->describe());
      if (is_scaled && !is_fp8(dtype) && !is_fp4(dtype))
        reject("{}; a scaled matmul takes e4m3, e5m2, or NVFP4 as e2m1x2 or u8", operand->describe());
      if (!is_scaled && !is_half(dtype)) {
        reject("{}; a matmul takes f16 or bf16{}", operand->describe(),
               is_fp8(dtype) || is_fp4(dtype) ? ", and scaled_matmul takes FP8 and NVFP4" : "");
      }
    }
    const Dtype of_a = a_.tensor.dtype;
    if (is_scaled ? is_fp8(of_a) != is_fp8(b_.tensor.dtype) : of_a != b_.tensor.dtype)
      reject("{} and {}; a matmul's operands must be of one type", a_.describe(), b_.describe());
  }

  void find_sizes() {
    problem_.form = &form_;
    problem_.m = a_.shape.rbegin()[1];
    problem_.n = b_.shape.back();
    problem_.k = a_.shape.back() * (is_fp4(a_.tensor.dtype) ? 2 : 1);
    if (a_.shape.back() != b_.shape.rbegin()[1]) {
      reject("{} and {}; the columns of the first must be as many as the rows of the second", a_.describe(),
             b_.describe());
    }
    batch_.resize(std::max(a_.shape.size(), b_.shape.size()) - 2, 1);
    for (const View* operand : {&a_, &b_}) {
      auto size = batch_.rbegin();
      for (auto own = operand->shape.rbegin() + 2; own != operand->shape.rend(); ++own, ++size) {
        if (*size != 1 && *own != 1 && *size != *own)
          reject("{} and {}; their batches do not match", a_.describe(), b_.describe());
        if (*own != 1) *size = *own;
      }
    }
    whole_ = batch_of({problem_.m, problem_.n});
    count_elements(whole_, "the matmul's result");
    problem_.batch = count_elements(batch_, "the batch");
  }

  void add_load(const View& view) {
    if (!is_element_type(view.tensor.dtype)) reject("{}; expected {}", view.describe(), element_types);
    if (!view.broadcasts_to(whole_))
      reject("{}, which does not broadcast to the matmul's {}", view.describe(), describe(whole_));
    problem_.loads.push_back(view.over(whole_));
  }

  void add_fp8_scale(View scale, bool of_a) {
    const std::string given = scale.describe();
    if (of_a && scale.shape.size() == 1) scale.extend();
    const Shape most = of_a ? batch_of({problem_.m, 1}) : batch_of({1, problem_.n});
    if (scale.tensor.dtype != Dtype::float32 || !scale.broadcasts_to(most)) {
      reject("{}; the scale of {} must be one f32, or one for each of its {}, as f32{}", given,
             (of_a ? a_ : b_).tensor.name, of_a ? "rows" : "columns", describe(most));
    }
    problem_.loads.push_back(scale.over(whole_));
  }

  void add_block_scales(View scales, bool of_a) {
    const View& operand = of_a ? a_ : b_;
    if (problem_.k % nvfp4_block_size != 0)
      reject("{}, so K is {}; NVFP4 has blocks of {}", operand.describe(), problem_.k, nvfp4_block_size);
    const std::int64_t blocks = problem_.k / nvfp4_block_size;
    Shape plain = operand.shape;
    plain.rbegin()[of_a ? 0 : 1] = blocks;
    Shape blocked(plain.begin(), plain.end() - 1);
    blocked.back() = blocked_size(of_a ? problem_.m : problem_.n, blocks);
    const bool is_blocked = scales.shape == blocked && !scales.is_transposed;
    if (scales.tensor.dtype != Dtype::float8_e4m3fn || (scales.shape != plain && !is_blocked)) {
      reject("{}; the scales of {} must be e4m3{}, or e4m3{} in the blocked layout", scales.describe(),
             operand.tensor.name, describe(plain), describe(blocked));
    }
    if (is_blocked) {
      problem_.block_scales.push_back(as_blocked(std::move(scales)));
    } else {
      problem_.block_scales.push_back(of_a ? scales.over(batch_of({problem_.m, blocks}))
                                           : flipped(scales.over(batch_of({blocks, problem_.n}))));
    }
  }

  [[nodiscard]] Tensor as_blocked(View scales) const {
    if (scales.shape.back() != 0 && scales.strides.back() != 1)
      reject("{}, in the blocked layout, and is not contiguous", scales.describe());
    scales.extend();
    scales.tensor.blocked = true;
    return scales.over(batch_of({scales.shape.rbegin()[1], 1}));
  }

  void add_store(std::size_t index, const ArrayType& type, const ArrayView& array) {
    const Result& result = form_.outputs[index];
    View view(result.name, array);
    if (view.shape != type.shape || (array.dtype != type.dtype && !(is_fp4(array.dtype) && is_fp4(type.dtype)))) {
      reject("{}; expected {}{}{}", view.describe(), short_name(type.dtype), describe(type.shape),
             view.shape == type.shape && !result.dtype ? ", or a cast at the end of the graph" : "");
    }
    if (array.read_only) reject("{} is read-only", result.name);
    view.tensor.dtype = type.dtype;
    problem_.stores.push_back(result.encoding == Encoding::nvfp4_blocked_scales ? as_blocked(std::move(view))
                                                                                : view.over(type.shape));
  }

  const std::vector<std::string>& names_;
  const LoweredGraph& form_;
  const std::vector<FusionInput>& inputs_;
  View a_;
  View b_;
  Shape batch_;
  Shape whole_;  ///< Of the matmul's result.
  Problem problem_;
};

}  // namespace

std::vector<ArrayType> output_types(const Graph& graph, const LoweredGraph& form,
                                    const std::vector<FusionInput>& inputs) {
  const Binder binder(graph, form, inputs);
  std::vector<ArrayType> types(form.outputs.size());
  for (std::size_t i = 0; i < types.size(); ++i) types[i] = binder.output_type(i);
  return types;
}

Problem bind(const Graph& graph, const LoweredGraph& form, const std::vector<FusionInput>& inputs,
             const std::vector<ArrayView>& outputs) {
  return Binder(graph, form, inputs).finish(outputs);
}

}  // namespace preheat::fusion
