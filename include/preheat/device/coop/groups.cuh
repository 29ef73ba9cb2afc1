// The groups of threads that a primitive runs on, which are a block or a logical warp, and helpers for all primitives.
#pragma once

#include "cub.cuh"

namespace preheat_coop {

/// The type of an argument, a value or an operator that the spec leaves out.
using None = cub::NullType;
template <class T>
constexpr bool is_given = !cuda::std::is_same<typename cuda::std::remove_cv<T>::type, None>::value;

template <bool first, class A, class B>
using conditional_t = typename cuda::std::conditional<first, A, B>::type;

/// How a key's bits are ordered. `no` is for a struct.
enum class Number { no, unsigned_integer, signed_integer, floating_point };

/// The values of the `mode` option, for all primitives that have one.
enum class Mode {
  blocked_to_striped,
  striped_to_blocked,
  blocked_to_warp_striped,
  warp_striped_to_blocked,
  scatter_to_blocked,
  scatter_to_striped,
  up,
  down,
  offset,
  rotate,
  left,
  right,
  heads,
  tails,
};

/// A whole thread block as a group. `Block` and `Warp` have one interface: `threads` is the size of a group, `count` is
/// the number of groups in the block, `rank` is the thread's index in its group, and `index` is its group's in the
/// block.
template <int X, int Y, int Z>
struct Block {
  static constexpr bool is_warp = false;
  static constexpr int x = X, y = Y, z = Z;
  static constexpr int threads = X * Y * Z;
  static constexpr int count = 1;

  static __forceinline__ int rank() {
    return threadIdx.x + (Y == 1 ? 0 : X * threadIdx.y) + (Z == 1 ? 0 : X * Y * threadIdx.z);
  }
  static __forceinline__ int index() { return 0; }
  static __forceinline__ bool is_active() { return true; }
  static __forceinline__ void sync() { __syncthreads(); }
};

/// A logical warp of `Threads` lanes, in a block of X by Y by Z. As in CUB, one whose size is not a power of two takes
/// up a whole hardware warp, and the remaining lanes are not active. `pitch` is the distance from one logical warp to
/// the next.
template <int Threads, int X, int Y, int Z>
struct Warp {
  using Whole = Block<X, Y, Z>;
  static constexpr bool is_warp = true;
  static constexpr int threads = Threads;
  static constexpr unsigned pitch = (Threads & (Threads - 1)) == 0 ? Threads : 32;
  static constexpr int count = Whole::threads / pitch;

  static __forceinline__ int rank() { return Whole::rank() % pitch; }
  static __forceinline__ int index() { return Whole::rank() / pitch; }
  static __forceinline__ bool is_active() { return pitch == Threads || rank() < Threads; }
  static __forceinline__ void sync() { __syncwarp((~0U >> (32 - Threads)) << (Whole::rank() % 32 / pitch * pitch)); }
};

/// A thread's items as one value. CUB modifies some arrays that it only needs to read, so those are passed by value.
template <class T, int N>
struct Items {
  T at[N];
};

/// Returns how many items of the tile count: `valid` clamped to the tile, or all of them if the spec is not `partial`.
template <class S, class Valid>
__forceinline__ int valid_items(Valid valid) {
  constexpr int tile = S::Group::threads * S::items;
  if constexpr (is_given<Valid>) {
    return ::min(::max(valid, 0), tile);
  } else {
    return tile;
  }
}

}  // namespace preheat_coop
