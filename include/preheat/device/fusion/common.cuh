// What the Hopper kernel and the portable kernel share.
//
// Each kernel is a template over an epilogue, a struct that the host generates from the user's graph
// (src/kernels/fusion/epilogue.cpp). That struct has these members:
//
//   Loads, Stores          `TypeList`s with a type for each elementwise input and each output. The type says how that
//                          kernel reads or writes the tensor.
//   apply(acc, in, out)    Computes one element. `acc` is the accumulator and `in[i]` the value of load i; it sets
//                          `out[i]` to the value for store i. All of them are f32.
#pragma once

#include "elements.cuh"
#include "operations.cuh"
#include "parameters.h"

namespace preheat::fusion::device {

constexpr unsigned full_warp_mask = 0xFFFFFFFF;

template <class... Types>
struct TypeList {};

/// An array that is passed by value as a kernel parameter. C++ has no empty arrays, so it holds at least one item.
template <class Item, int Count>
struct Array {
  Item items[Count == 0 ? 1 : Count];
};

template <class Element>
__forceinline__ typename Element::Bits* element_address(const StridedTensor& tensor, long long batch, long long row,
                                                        long long column) {
  return static_cast<typename Element::Bits*>(tensor.data) + batch * tensor.batch_stride + row * tensor.row_stride +
         column * tensor.column_stride;
}

/// Returns the address of the NVFP4 scale for the value at (`row`, `column`) of a matrix with `columns` columns. Each
/// scale covers 16 neighbouring values of a row.
__forceinline__ e4m3::Bits* block_scale_address(const StridedTensor& scales, long long batch, long long row,
                                                long long column, long long columns) {
  if ((scales.flags & StridedTensor::blocked) == 0) return element_address<e4m3>(scales, batch, row, column >> 4);
  return element_address<e4m3>(scales, batch, 0, 0) + blocked_offset(row, column >> 4, columns >> 4);
}

}  // namespace preheat::fusion::device
