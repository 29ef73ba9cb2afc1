// Writes the source of the `collective` executor's library, and declares the interface through which it is called.
#pragma once

#include <string>

#include "kernels/fusion/problem.hpp"
#include "kernels/fusion/schedule.hpp"

struct CUstream_st;

namespace preheat::fusion::collective {

/// The only tile, whose k-tile has 128 bytes. It fits in registers even with the second accumulator that FP8 needs.
constexpr Extent tile{128, 128};
constexpr Extent cluster{2, 1};

// `Sizes`, `Argument` and `Entry` are the library's ABI, and the generated source declares them again. Packs hold
// libraries from earlier releases, so a change to any of them needs a new version in the spec ("collective 1").

struct Sizes {
  int m;
  int n;
  int k;
  int batch;
};

/// A tensor or a number. Strides count values, so those of an FP4 operand are twice those of its `Tensor`.
struct Argument {
  void* data;
  std::int64_t stride;  ///< The leading dimension: the stride in the direction that is not contiguous.
  std::int64_t batch_stride;
  float number;
};

/// Launches the GEMM. `arguments` holds A, B, any block scales, the loads and the stores, in that order. Returns null
/// on success, and otherwise a message.
using Entry = const char*(const Sizes* sizes, const Argument* arguments, int sm_count, CUstream_st* stream);
constexpr const char* entry_name = "fused_gemm";

std::string render_source(const Problem& problem);

}  // namespace preheat::fusion::collective
