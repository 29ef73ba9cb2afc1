#include "kernels/fusion/tma.hpp"

#include <bit>

#include <fmt/core.h>

#include "cuda/types/dtypes.hpp"

namespace preheat::fusion {
namespace {

constexpr std::int64_t granule = 16;
constexpr std::int64_t stride_limit = std::int64_t{1} << 40;

Lines lines_of_operand(const Problem& problem, const Tensor& operand, std::int64_t rows, char side) {
  const bool along_k = is_along_k(operand);
  return {operand, rows, problem.k / (problem.is_nvfp4() ? 2 : 1), along_k, along_k ? 'K' : side};
}

}  // namespace

bool is_along_k(const Tensor& operand) {
  return size_of(operand.dtype) != 2 || operand.column_stride == 1 || operand.row_stride != 1;
}

Lines::Lines(const Tensor& of, std::int64_t rows, std::int64_t columns, bool along_columns, char axis)
    : tensor(of),
      axis(axis),
      count(along_columns ? rows : columns),
      length(along_columns ? columns : rows),
      stride(count == 1      ? 0
             : along_columns ? of.row_stride
                             : of.column_stride),
      step(along_columns ? of.column_stride : of.row_stride) {}

std::string Lines::objection() const {
  const std::int64_t item = size_of(tensor.dtype);
  if (length > 1 && step != 1) return fmt::format("{} is not contiguous along {}", tensor.name, axis);
  if (std::bit_cast<std::intptr_t>(tensor.data) % granule != 0)
    return fmt::format("TMA needs an address that is a multiple of {}, and that of {} is not", granule, tensor.name);
  if (count > 1 && stride < length) return fmt::format("{} overlaps itself or runs backwards", tensor.name);
  for (const std::int64_t elements : {stride, tensor.batch_stride}) {
    if (elements >= 0 && elements < stride_limit / item && elements * item % granule == 0) continue;
    return fmt::format("TMA needs strides that are multiples of {} bytes, from 0 to below 2^40, and {} has one of {}",
                       granule, tensor.name, elements * item);
  }
  return {};
}

std::string Lines::objection_to_whole() const {
  const std::int64_t bytes = length * size_of(tensor.dtype);
  if (bytes % granule == 0) return objection();
  return fmt::format("{} has {} bytes along {}, which is no multiple of {}", tensor.name, bytes, axis, granule);
}

Lines lines_of_a(const Problem& problem) { return lines_of_operand(problem, problem.a, problem.m, 'M'); }
Lines lines_of_b(const Problem& problem) { return lines_of_operand(problem, problem.b, problem.n, 'N'); }

}  // namespace preheat::fusion
