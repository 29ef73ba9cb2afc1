// What the host passes to fused kernels. Packs hold those kernels, so a change here needs a new version in their specs.
#pragma once

namespace preheat::fusion::device {

/// A batch of matrices with any strides, in elements; or, with no data, a number.
struct Strided {
  void* data;
  long long batch;
  long long row;
  long long column;
  float number;
  int flags;

  static constexpr int blocked = 1;     ///< NVFP4 scales, in the hardware's layout.
  static constexpr int transposed = 2;  ///< An operand whose rows, not whose K, should run along shared memory.
  static constexpr int in_vectors = 4;  ///< An operand that can be read eight values at a time.
};

struct Sizes {
  long long batch;
  long long m;
  long long n;
  long long k;
  int group;  ///< Rows of tiles in a band.
  int stages;
  int cluster_m;
  int cluster_n;
  unsigned batched;  ///< A bit for each tensor map that varies with the batch.
};

constexpr int portable_threads = 256;
constexpr int portable_stages = 3;
constexpr int portable_tile_k = 64;

constexpr int hopper_threads = 384;
constexpr int hopper_consumer_warps = 8;
/// A stage holds this many bytes of K for each row of a tile: the widest that TMA can swizzle.
constexpr int hopper_row_bytes = 128;
constexpr int hopper_most_stages = 24;
/// Shared memory holds these barriers, then each consumer warp's buffers, then the stages.
constexpr int hopper_barrier_bytes = 1024;
/// A warp has this many rows of an accumulator, and so has a buffer.
constexpr int hopper_warp_rows = 16;

}  // namespace preheat::fusion::device
