// The source of a stock CUTLASS GEMM, and how the library that is built from it is called.
#pragma once

#include <string>

#include "kernels/fusion/problem.hpp"
#include "kernels/fusion/schedule.hpp"

struct CUstream_st;

namespace preheat::fusion::stock {

/// With 128 bytes of K. The registers hold it even with the second set of sums that FP8 needs.
constexpr Extent tile{128, 128};
constexpr Extent cluster{2, 1};

// The source declares these three again, and packs hold libraries that were built from it. A change to them needs a new
// version in the spec.

struct Sizes {
  int m;
  int n;
  int k;
  int batch;
};

/// Strides are in values, so an FP4 operand's are twice its `Tensor`'s.
struct Argument {
  void* data;
  std::int64_t stride;  ///< Of a matrix, in the direction that is not contiguous.
  std::int64_t batch_stride;
  float number;
};

/// `arguments` are a, b, the block scales, the loads and the stores. Returns null, or why it did not launch.
using Entry = const char*(const Sizes* sizes, const Argument* arguments, int sms, CUstream_st* stream);
constexpr const char* entry_name = "fused_gemm";

std::string render_source(const Problem& problem);

}  // namespace preheat::fusion::stock
