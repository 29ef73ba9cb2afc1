// Which tiles of the result each block of the Hopper kernel computes.
#pragma once

#include "hopper_arch.cuh"
#include "tile_order.cuh"

namespace preheat::fusion::device::hopper {

inline unsigned ceil_div(unsigned size, unsigned step) { return (size + step - 1) / step; }

/// A static persistent scheduler. The grid has at most one block for each SM, and its clusters take the work in turn:
/// cluster c computes the cluster tiles c, c + `cluster_count()`, and so on. The producer and the consumers each walk
/// this sequence for themselves, so they need not tell each other which tile is next.
///
/// A cluster has one block or two, and a cluster tile is that many neighbouring tiles. At the edge of the result, one
/// of the two may lie wholly outside. Its block works on it all the same, because its peer depends on its loads and its
/// arrivals; TMA reads zeros there and drops the stores.
template <class Config>
class TileScheduler {
 public:
  __forceinline__ explicit TileScheduler(const KernelParams& params)
      : params_(params),
        gemm_(params.gemm),
        cluster_rows_(ceil_div(gemm_.m, Config::tile_m * gemm_.cluster_m)),
        cluster_columns_(ceil_div(gemm_.n, Config::tile_n * gemm_.cluster_n)),
        cluster_tiles_(static_cast<unsigned>(gemm_.batch) * cluster_rows_ * cluster_columns_) {}

  // The grid and the clusters are one-dimensional. With a size of 1 or 2, shifts and masks stand in for division.
  int cluster_size() const { return gemm_.cluster_m * gemm_.cluster_n; }
  unsigned cluster_count() const { return gridDim.x >> (cluster_size() - 1); }
  /// Returns this block's position in its cluster along M; `rank_n` does so along N.
  int rank_m() const { return blockIdx.x & (gemm_.cluster_m - 1); }
  int rank_n() const { return blockIdx.x & (gemm_.cluster_n - 1); }

  unsigned first_tile() const { return blockIdx.x >> (cluster_size() - 1); }
  unsigned tile_count() const { return cluster_tiles_; }

  /// Returns the first element of this block's tile within cluster tile number `tile`.
  __forceinline__ Origin origin_of(unsigned tile) const {
    const Coord<unsigned> coord = rasterize<unsigned>(tile, cluster_rows_, cluster_columns_, gemm_.group);
    return {params_, static_cast<int>(coord.batch),
            static_cast<int>(coord.row * gemm_.cluster_m + rank_m()) * Config::tile_m,
            static_cast<int>(coord.column * gemm_.cluster_n + rank_n()) * Config::tile_n};
  }

 private:
  const KernelParams& params_;
  const GemmParams& gemm_;
  unsigned cluster_rows_;
  unsigned cluster_columns_;
  unsigned cluster_tiles_;
};

}  // namespace preheat::fusion::device::hopper
