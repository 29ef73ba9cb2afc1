// A form together with its arrays: all that an executor needs to know.
#pragma once

#include <preheat/fusion.hpp>

#include "kernels/fusion/lowering.hpp"

namespace preheat::fusion {

/// How many values share an NVFP4 scale.
constexpr std::int64_t nvfp4_block_size = 16;

/// How many of a row's values an element of an output stands for.
constexpr std::int64_t values_per_element(Encoding encoding) {
  return encoding == Encoding::plain ? 1 : encoding == Encoding::nvfp4_values ? 2 : nvfp4_block_size;
}

constexpr bool is_fp8(Dtype dtype) { return dtype == Dtype::float8_e4m3fn || dtype == Dtype::float8_e5m2; }

constexpr std::int64_t ceil_div(std::int64_t x, std::int64_t y) { return (x + y - 1) / y; }

/// Which of a row's and a column's index an elementwise input depends on. Each but a number may vary with the batch.
enum class Access : std::uint8_t {
  number,
  scalar,
  row,     ///< A row vector: one value for each column.
  column,  ///< One value for each row.
  whole,
};

/// As device code names its type for each.
std::string_view name_of(Access access);

/// A batch of matrices. Strides are in elements, of which one holds two FP4 values. A stride is 0 where the tensor is
/// broadcast, and where the size is 1.
struct Tensor {
  std::string_view name{};
  void* data = nullptr;
  Dtype dtype = Dtype::float32;
  std::int64_t batch_stride = 0;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::optional<float> number{};  ///< In place of an array.
  bool blocked = false;           ///< NVFP4 scales in the hardware's layout. Only the batch's stride holds.

  [[nodiscard]] Access access() const;
};

struct Problem {
  const LoweredGraph* form = nullptr;
  std::int64_t batch = 1;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;                  ///< In values, not in pairs of them.
  Tensor a{};                          ///< M rows of K.
  Tensor b{};                          ///< N rows of K, and so the transpose of the matmul's operand.
  std::vector<Tensor> block_scales{};  ///< For NVFP4, those of `a` and `b`, with rows of K / 16. Otherwise none.
  /// M rows of N, one for each of the form's loads. For FP8, two more follow, which the accumulator is multiplied by.
  std::vector<Tensor> loads{};
  std::vector<Tensor> stores{};  ///< One for each of the form's results.
  bool fast_accumulation = false;

  [[nodiscard]] bool is_fp8() const { return fusion::is_fp8(a.dtype); }
  [[nodiscard]] bool is_nvfp4() const { return !block_scales.empty(); }
  [[nodiscard]] bool is_empty() const { return batch == 0 || m == 0 || n == 0; }
  /// Of the store with this index, in elements.
  [[nodiscard]] std::int64_t store_columns(std::size_t index) const;
  /// The dtypes of all tensors and the form's steps, with which every kernel's spec starts.
  [[nodiscard]] std::string spec() const;
  /// A letter for each load, for the specs of kernels that depend on them.
  [[nodiscard]] std::string accesses() const;
};

/// These check the arrays, and name any that will not do. With no `outputs`, those count as contiguous.
std::vector<ArrayType> output_types(const Graph& graph, const LoweredGraph& form,
                                    const std::vector<FusionInput>& inputs);
Problem bind(const Graph& graph, const LoweredGraph& form, const std::vector<FusionInput>& inputs,
             const std::vector<ArrayView>& outputs);

/// The problem, and what it turns into when M is 1. Arrays of the same dtypes and layouts have the accesses of one.
std::vector<Problem> kinds_of(const Problem& problem);

/// The bytes that the blocked layout takes for a matrix of scales.
constexpr std::int64_t blocked_size(std::int64_t rows, std::int64_t columns) {
  return ceil_div(rows, 128) * ceil_div(columns, 4) * 512;
}

}  // namespace preheat::fusion
