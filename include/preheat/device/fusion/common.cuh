// What both kernels share. Each is given an `Epilogue`, which is generated:
//   Loads, Stores   a `List` of that kernel's descriptions of the tensors
//   apply           from the accumulator and each load's value at one place, each store's value there
#pragma once

#include "elements.cuh"
#include "operations.cuh"
#include "parameters.h"

namespace preheat::fusion::device {

constexpr unsigned all_lanes = 0xFFFFFFFF;

template <class... Items>
struct List {};

/// A kernel's parameter. It has room for one item even if it holds none.
template <class Item, int Count>
struct Array {
  Item at[Count == 0 ? 1 : Count];
};

template <class Index>
struct Place {
  Index batch;
  Index row;
  Index column;
};

/// Tiles go down a band of `group` rows and then along it, so that those in flight share operands in the L2 cache.
template <class Index>
__forceinline__ Place<Index> place_of(Index tile, Index rows, Index columns, Index group) {
  const Index batch = tile / (rows * columns);
  tile -= batch * rows * columns;
  const Index band = tile / (group * columns);
  tile -= band * group * columns;
  const Index height = min(group, rows - band * group);
  const Index column = tile / height;
  // Every other band runs backwards, and so starts with the columns that are still cached.
  return {batch, band * group + tile - column * height, band % 2 == 0 ? column : columns - 1 - column};
}

template <class Element>
__forceinline__ typename Element::Bits* address_in(const Strided& tensor, long long batch, long long row,
                                                   long long column) {
  return static_cast<typename Element::Bits*>(tensor.data) + batch * tensor.batch + row * tensor.row +
         column * tensor.column;
}

/// Of the NVFP4 scale of the value at this place, in rows of `values` values.
__forceinline__ e4m3::Bits* scale_in(const Strided& scales, long long batch, long long row, long long column,
                                     long long values) {
  if ((scales.flags & Strided::blocked) == 0) return address_in<e4m3>(scales, batch, row, column >> 4);
  return address_in<e4m3>(scales, batch, 0, 0) + blocked_offset(row, column >> 4, values >> 4);
}

}  // namespace preheat::fusion::device
