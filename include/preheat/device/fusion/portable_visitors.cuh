// How the portable kernel's epilogue reads or writes each kind of tensor, one element at a time. The host lists these
// types in `Epilogue::Loads` and `Epilogue::Stores`, with two numbers: `Index` is the tensor's position in that list,
// and so in `values`, and `Slot` is its position among the kernel's `tensors`.
#pragma once

#include "common.cuh"

namespace preheat::fusion::device::portable {

/// The element of the result that a thread is working on. Neighbouring lanes have neighbouring columns. A lane whose
/// element is out of bounds still makes every call, because the NVFP4 stores shuffle across the whole warp.
struct ElementCoord {
  long long batch;
  long long row;
  long long column;
  long long columns;  ///< N, on which the blocked layout of scales depends.
  bool in_bounds;
};

/// A number that is passed in the kernel's parameters.
template <int Index, int Slot>
struct Number {
  static void load(float* values, const StridedTensor* tensors, const ElementCoord&) {
    values[Index] = tensors[Slot].number;
  }
};

/// An input or an output in global memory. A broadcast needs no code of its own, since it is just a stride of 0.
template <int Index, int Slot, class Element>
struct GlobalTensor {
  static void load(float* values, const StridedTensor* tensors, const ElementCoord& at) {
    values[Index] =
        Element::decode(at.in_bounds ? *element_address<Element>(tensors[Slot], at.batch, at.row, at.column) : 0);
  }
  static void store(const float* values, const StridedTensor* tensors, const ElementCoord& at) {
    if (at.in_bounds)
      *element_address<Element>(tensors[Slot], at.batch, at.row, at.column) = Element::encode(values[Index]);
  }
};

/// Returns the largest magnitude in an NVFP4 block, whose 16 values are held by half a warp.
inline float block_amax(float value) {
  value = fabsf(value);
#pragma unroll
  for (int lanes = 1; lanes < 16; lanes *= 2) value = op::maximum(value, __shfl_xor_sync(full_warp_mask, value, lanes));
  return value;
}

/// The packed values of an NVFP4 output. Each even lane writes a byte with its own value and its neighbour's.
template <int Index, int Slot>
struct Nvfp4Values {
  static void store(const float* values, const StridedTensor* tensors, const ElementCoord& at) {
    const unsigned own = e2m1x2::encode(values[Index] * inverse_block_scale(block_amax(values[Index])));
    const unsigned next = __shfl_xor_sync(full_warp_mask, own, 1);
    if (at.in_bounds && at.column % 2 == 0)
      *element_address<e2m1x2>(tensors[Slot], at.batch, at.row, at.column / 2) = own | next << 4;
  }
};

/// The scales of an NVFP4 output. The first lane of each block writes its scale.
template <int Index, int Slot>
struct Nvfp4Scales {
  static void store(const float* values, const StridedTensor* tensors, const ElementCoord& at) {
    const e4m3::Bits scale = block_scale(block_amax(values[Index]));
    if (at.in_bounds && at.column % 16 == 0)
      *block_scale_address(tensors[Slot], at.batch, at.row, at.column, at.columns) = scale;
  }
};

}  // namespace preheat::fusion::device::portable
