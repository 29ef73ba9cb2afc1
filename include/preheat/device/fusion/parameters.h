// The parameters of the fused kernels, and the constants that the host and the device must agree on. Both sides include
// this file.
//
// Packs hold kernels that earlier releases compiled, and this release launches them. A change to a layout or a value
// here therefore needs a new version number in the kernel's spec ("hopper 1", "portable 1") and a new golden pack.
#pragma once

namespace preheat::fusion::device {

/// A batch of matrices that a kernel addresses with ordinary loads and stores, not through a tensor map. Strides are in
/// elements, and are 0 along a dimension that is broadcast. For an input that is a plain number, `data` is null and
/// `number` holds the value.
struct StridedTensor {
  void* data;
  long long batch_stride;
  long long row_stride;
  long long column_stride;
  float number;
  int flags;  ///< A combination of the bits below.

  static constexpr int blocked = 1;     ///< The tensor holds NVFP4 scales in the blocked layout.
  static constexpr int mn_major = 2;    ///< The operand is contiguous along M or N, not along K (portable only).
  static constexpr int vectorized = 4;  ///< The operand is aligned for loads of eight values (portable only).
};

/// The problem's shape, and the parts of the schedule that are run-time values.
struct GemmParams {
  long long batch;
  long long m;
  long long n;
  long long k;
  int group;  ///< The height, in tiles, of a band of the tile order; see tile_order.cuh.
  // Only the Hopper kernel reads the rest.
  int stages;
  int cluster_m;
  int cluster_n;
  unsigned batched_maps;  ///< Bit i is set if tensor map i has a matrix for each batch, and clear if they share one.
};

constexpr int portable_threads = 256;
/// Three stages of the larger tile take 96 KiB, which every GPU from sm_80 on can give to a block.
constexpr int portable_stages = 3;
constexpr int portable_tile_k = 64;

/// A block has one producer warp group and two consumer warp groups, of four warps each.
constexpr int hopper_threads = 384;
constexpr int hopper_consumer_warps = 8;
/// A stage holds this many bytes of K for each row of a tile, because TMA's widest swizzle spans 128 bytes.
constexpr int hopper_tile_k_bytes = 128;
/// The barriers for this many stages fit in `hopper_barrier_bytes` beside those of the epilogue.
constexpr int hopper_max_stages = 24;
/// Shared memory holds the barriers, then each consumer warp's epilogue buffers, then the stages. The barriers get a
/// whole KiB so that what follows has the alignment that the 128-byte swizzle needs.
constexpr int hopper_barrier_bytes = 1024;
/// WGMMA gives each of a warp group's four warps 16 of its 64 rows, so an epilogue buffer has 16 rows too.
constexpr int hopper_warp_rows = 16;

}  // namespace preheat::fusion::device
