// How the Hopper kernel divides its shared memory between the mainloop's stages and the epilogue's buffers.
#pragma once

#include "kernels/fusion/generator.hpp"

namespace preheat::fusion {

/// Returns whether the kernel adds each k-tile's FP8 products to the accumulator outside the tensor cores, which is
/// more accurate and needs a second set of registers.
inline bool promotes(const Problem& problem) { return problem.is_fp8() && !problem.fast_accumulation; }

/// An input or an output of the epilogue that TMA moves through shared memory: any whole matrix but NVFP4's scales.
struct StagedTensor {
  const Tensor* tensor;
  std::int64_t columns;  ///< The elements in a row, which for NVFP4 are half as many as the values.
  bool is_store;

  /// Returns the bytes that this many values of a row take.
  [[nodiscard]] int row_bytes(int values) const;
  /// Returns the bytes that a subtile takes in a buffer. That is a multiple of 1 KiB, so that the next tensor's subtile
  /// has the alignment that TMA's swizzle needs.
  [[nodiscard]] int subtile_bytes(int subtile_n) const;
};

/// Returns the staged inputs and then the staged outputs, which is the order of their tensor maps.
std::vector<StagedTensor> staged_tensors(const Problem& problem);

/// The sizes of the parts of shared memory. The fields have the meanings of their namesakes in
/// device/fusion/hopper.cuh.
///
/// They are compiled into a kernel, and worked out again at each launch to size its shared memory and its tensor maps.
/// Packs hold kernels from earlier releases, so any change to the result needs a new version in the kernel's spec.
struct HopperLayout {
  HopperLayout(const Problem& problem, const Schedule& schedule);

  /// Returns the dynamic shared memory that a block needs with this many stages.
  [[nodiscard]] int shared_bytes(int stages) const;

  int stage_bytes;
  bool unroll_subtiles;
  int subtile_n = 0;
  int load_bytes = 0;
  int store_bytes = 0;
  int load_buffers = 1;
  int store_buffers = 1;
  int max_stages = 0;  ///< How many stages fit beside the epilogue's buffers.
};

}  // namespace preheat::fusion
