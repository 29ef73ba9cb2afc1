// Building the descriptors that the tensor memory accelerator (TMA) of sm_90 and later reads.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <preheat/array.hpp>

namespace preheat {

/// How the TMA copies tiles of an array. The fields correspond to the arguments of `cuTensorMapEncodeTiled`.
struct TensorMapOptions {
  /// The shape of the tile that one copy moves, in the order of the array's dimensions. Each extent is at most 256, and
  /// a row must be a multiple of 16 bytes.
  std::vector<std::int64_t> box{};
  /// The swizzle span in shared memory: 0 for none, or 32, 64 or 128 bytes and no less than a row of the box.
  int swizzle = 0;
  /// The granularity of fetches into the L2 cache: 0 for no promotion, or 64, 128 or 256 bytes.
  int l2_promotion = 0;
  /// Makes elements outside the array read as NaN instead of zero. It needs an array of f16, bf16, f32 or f64.
  bool fill_with_nan = false;
};

/// A `CUtensorMap` that describes an array to the TMA. Pass it to a kernel parameter that is declared as `const
/// __grid_constant__ CUtensorMap`. In the kernel, the array's last dimension is the first coordinate.
class alignas(64) TensorMap {
 public:
  /// Encodes the descriptor. The array must have one to five dimensions, of which the last is contiguous, and its
  /// address and other strides must be multiples of 16 bytes. Throws an `Error` that says which rule is broken.
  TensorMap(const ArrayView& array, const TensorMapOptions& options);

 private:
  std::array<std::byte, 128> bytes_{};
};

}  // namespace preheat
