// A fused GEMM for sm_90a: persistent, with one warpgroup that feeds a ring of stages by TMA, and two that multiply.
// Those two either halve each tile, or take turns at whole ones. Its generated `Config` is an epilogue, and has:
//   Mma                       CuTe's WGMMA, `mma_n` columns wide
//   a_along_k, b_along_k      whether an operand's K is contiguous
//   tile_m, tile_n, tile_k    of a block; a warpgroup has `blocks` times 64 rows of that
//   pingpong, promote         whether they take turns; whether the sums leave the tensor cores after each stage
//   chunk                     the columns that an epilogue takes at a time
//   unrolled                  whether the loop over those is
//   maps                      how many tensor maps there are
//   load_buffers, load_bytes, store_buffers, store_bytes    of each warp
#pragma once

// An assertion of CUTLASS would be a call, and with one in a kernel, each WGMMA waits for the one before.
#define NDEBUG
#include <cutlass/arch/reg_reconfig.h>

#include <cassert>
#include <cuda/std/utility>
#include <cute/arch/mma_sm90_gmma.hpp>

#include "hopper_epilogue.cuh"

namespace preheat::fusion::device::hopper {

namespace gmma = cute::SM90::GMMA;

/// One operand's part of a stage, under the 128-byte swizzle. Along K, it is `Rows` lines. Otherwise it is squares of
/// 64 lines, each of one K. Either way, 64 rows take 8 KiB.
template <bool AlongK, int Rows>
struct Operand {
  static constexpr int bytes = Rows * hopper_row_bytes;
  static constexpr int square_bytes = 64 * hopper_row_bytes;

  /// Loads one of `parts` equal parts, for all the blocks of the cluster that share this operand.
  static __forceinline__ void load(const TensorMap* map, Barrier& filled, char* tile, int part, int parts, int row,
                                   int k, int batch) {
    const auto copy = [&](char* to, int along, int across) {
      auto* barrier = reinterpret_cast<uint64_t*>(&filled);
      if (parts == 1) {
        cute::SM90_TMA_LOAD_3D::copy(map, barrier, evict_normally, to, along, across, batch);
      } else {
        cute::SM90_TMA_LOAD_MULTICAST_3D::copy(map, barrier, 0b11, evict_normally, to, along, across, batch);
      }
    };
    const int line = part * (AlongK ? Rows : 64) / 2;
    if constexpr (AlongK) {
      copy(tile + line * hopper_row_bytes, k, row + line);
    } else {
#pragma unroll
      for (int i = 0; i < Rows / 64; ++i)
        copy(tile + i * square_bytes + line * hopper_row_bytes, row + 64 * i, k + line);
    }
  }

  /// WGMMA's descriptor of what starts at `row`, for one of the four steps of a stage. `tile` is in units of 16 bytes.
  static __forceinline__ uint64_t describe(unsigned tile, int row, int step) {
    constexpr uint64_t swizzle = uint64_t{1} << 62;
    constexpr uint64_t between_eight_lines = uint64_t{8 * hopper_row_bytes / 16} << 32;
    constexpr unsigned between_squares = (AlongK ? 1 : square_bytes / 16) << 16;
    constexpr int step_bytes = AlongK ? hopper_row_bytes / 4 : 16 * hopper_row_bytes;
    return swizzle | between_eight_lines |
           (tile + (between_squares + (row * hopper_row_bytes + step * step_bytes) / 16));
  }
};

template <class Config>
class Gemm {
 public:
  static __forceinline__ void run(const Parameters& parameters) {
    extern __shared__ __align__(1024) char shared[];
    const Gemm gemm(parameters, shared);
    const int warp = __shfl_sync(all_lanes, threadIdx.x / 32, 0);
    if (warp == 0) gemm.set_up();
    if (gemm.cluster_size() == 1) {
      __syncthreads();
    } else {
      cute::cluster_sync();
    }
    // All of the above may overlap the kernel before this one; nothing below may.
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
    if (warp < 4) {
      cutlass::arch::warpgroup_reg_dealloc<24>();
      if (warp == 0 && cute::elect_one_sync()) gemm.produce();
    } else {
      cutlass::arch::warpgroup_reg_alloc<240>();
      gemm.consume(warp - 4);
    }
  }

 private:
  using A = Operand<Config::a_along_k, Config::tile_m>;
  using B = Operand<Config::b_along_k, Config::tile_n>;
  using Epilogue = WarpEpilogue<Config>;
  using Sums = float[Config::blocks * Config::tile_n / 2];

  static constexpr int stage_bytes = A::bytes + B::bytes;
  static constexpr int mma_sums = Config::mma_n / 2;
  /// The epilogue's loads start this many stages before a tile's end.
  static constexpr int lead = 4;
  /// Its prefetches are spread over this many. In one burst, from all blocks at once, they would hold up the operands.
  static constexpr int window = 24;

  struct Barriers {
    Barrier filled[hopper_most_stages];
    Barrier emptied[hopper_most_stages];
    Barrier turn[2];
    Barrier of_epilogue[hopper_consumer_warps][Config::load_buffers];
  };
  static_assert(sizeof(Barriers) <= hopper_barrier_bytes);

  __forceinline__ Gemm(const Parameters& parameters, char* shared)
      : parameters_(parameters),
        sizes_(parameters.sizes),
        shared_(shared),
        rows_(count(sizes_.m, Config::tile_m * sizes_.cluster_m)),
        columns_(count(sizes_.n, Config::tile_n * sizes_.cluster_n)),
        tiles_(static_cast<unsigned>(sizes_.batch) * rows_ * columns_),
        steps_(count(sizes_.k, Config::tile_k)) {}

  static unsigned count(unsigned size, unsigned each) { return (size + each - 1) / each; }

  Barriers& barriers() const { return *reinterpret_cast<Barriers*>(shared_); }
  char* buffers(int warp) const { return shared_ + hopper_barrier_bytes + warp * Epilogue::bytes; }
  char* stage(int index) const { return buffers(hopper_consumer_warps) + index * stage_bytes; }

  // A cluster has one block or two, and works on that many neighbouring tiles.
  int cluster_size() const { return sizes_.cluster_m * sizes_.cluster_n; }
  unsigned first_tile() const { return blockIdx.x >> (cluster_size() - 1); }
  unsigned clusters() const { return gridDim.x >> (cluster_size() - 1); }
  int rank_m() const { return blockIdx.x & (sizes_.cluster_m - 1); }
  int rank_n() const { return blockIdx.x & (sizes_.cluster_n - 1); }

  __forceinline__ Site corner_of(unsigned tile) const {
    const Place<unsigned> place = place_of<unsigned>(tile, rows_, columns_, sizes_.group);
    return {parameters_, static_cast<int>(place.batch),
            static_cast<int>(place.row * sizes_.cluster_m + rank_m()) * Config::tile_m,
            static_cast<int>(place.column * sizes_.cluster_n + rank_n()) * Config::tile_n};
  }

  __forceinline__ void set_up() const {
    if (lane() < Config::maps) asm volatile("prefetch.tensormap [%0];" ::"l"(parameters_.maps + lane()) : "memory");
    if (lane() < sizes_.stages) {
      barriers().filled[lane()].init(1);
      barriers().emptied[lane()].init((Config::pingpong ? 4 : 8) * cluster_size());
    }
    if (lane() < 2) barriers().turn[lane()].init(4);
    if (lane() < hopper_consumer_warps) {
      for (Barrier& barrier : barriers().of_epilogue[lane()]) barrier.init(1);
    }
    cutlass::arch::fence_barrier_init();
  }

  __forceinline__ void produce() const {
    Ring ring{0, 1};  // The first round finds every stage empty.
    for (unsigned tile = first_tile(); tile < tiles_; tile += clusters()) {
      const Site at = corner_of(tile);
      int prefetched = 0;
#pragma unroll 1
      for (int step = 0; step < steps_; ++step, ring.advance(sizes_.stages)) {
        barriers().emptied[ring.index].wait(ring.phase);
        Barrier& filled = barriers().filled[ring.index];
        filled.arrive_and_expect_tx(stage_bytes);
        A::load(parameters_.maps, filled, stage(ring.index), rank_n(), sizes_.cluster_n, at.row, step * Config::tile_k,
                parameters_.batch_in(0, at.batch));
        B::load(parameters_.maps + 1, filled, stage(ring.index) + A::bytes, rank_m(), sizes_.cluster_m, at.column,
                step * Config::tile_k, parameters_.batch_in(1, at.batch));
        // In a short tile, the epilogue's loads would follow at once.
        if constexpr (Epilogue::prefetches != 0) {
          const int span = min(steps_, window);
          const int done = steps_ > 2 * lead ? max(step + 1 - (steps_ - span), 0) : 0;
#pragma unroll 1
          while (prefetched * span < done * Epilogue::prefetches) Epilogue::prefetch(at, prefetched++);
        }
      }
    }
    // The other block of the cluster signals to these barriers, so this one must outlive that.
#pragma unroll 1
    for (int i = 0; i < sizes_.stages; ++i, ring.advance(sizes_.stages))
      barriers().emptied[ring.index].wait(ring.phase);
  }

  __forceinline__ void consume(int warp) const {
    const int group = warp / 4;
    const int group_row = Config::pingpong ? 0 : group * Config::blocks * 64;
    Epilogue epilogue(buffers(warp), barriers().of_epilogue[warp]);
    Ring ring;
    unsigned turn = group == 0;  // The first does not wait for its first turn.
    unsigned tile = first_tile();
    const auto pass_over_one = [&] {
      tile += clusters();
      const unsigned rounds = (ring.index + steps_) / static_cast<unsigned>(sizes_.stages);
      ring = {ring.index + steps_ - static_cast<int>(rounds) * sizes_.stages, ring.phase ^ (rounds & 1)};
    };
    if (Config::pingpong && group == 1) pass_over_one();

    for (; tile < tiles_; tile += clusters()) {
      Site corner = corner_of(tile);
      corner.row += group_row + warp % 4 * hopper_warp_rows;
      Sums sums;
      if constexpr (Config::promote) {
#pragma unroll
        for (float& sum : sums) sum = 0;
      }
      if constexpr (Config::pingpong) barriers().turn[group].wait(turn);
      int last = 0;
      const auto multiply_until = [&](int step, int end) {
#pragma unroll 1
        for (; step < end; ++step, ring.advance(sizes_.stages)) {
          barriers().filled[ring.index].wait(ring.phase);
          multiply(sums, ring.index, group_row, step == 0);
          if (Config::promote || step != 0) release(Config::promote ? ring.index : last);
          last = ring.index;
        }
      };
      const int early = max(1, steps_ - lead);
      multiply_until(0, early);
      epilogue.begin(corner);
      multiply_until(early, steps_);
      if constexpr (Config::pingpong) {
        if (lane() == 0) barriers().turn[1 - group].arrive();
        turn ^= 1;
      }
      if constexpr (!Config::promote) {
        cute::warpgroup_wait<0>();
        pin(sums);
        release(last);
      }
      epilogue.finish(corner, sums);
      if constexpr (Config::pingpong) pass_over_one();
    }
    Epilogue::drain();
  }

  __forceinline__ void release(int index) const {
    barriers().emptied[index].arrive(lane(), lane() < cluster_size());
    __syncwarp();
  }

  /// Keeps the compiler from moving a use of the sums across the instructions that write them behind its back.
  template <int Count>
  static __forceinline__ void pin(float (&sums)[Count]) {
#pragma unroll
    for (float& sum : sums) cute::warpgroup_fence_operand(sum);
  }

  template <int... I>
  static __forceinline__ void mma(uint64_t a, uint64_t b, float* sums, bool fresh,
                                  cuda::std::integer_sequence<int, I...>) {
    Config::Mma::fma(a, b, sums[I]..., fresh ? gmma::ScaleOut::Zero : gmma::ScaleOut::One);
  }

  /// Issues the four steps of a stage, for 64 rows and `mma_n` columns.
  static __forceinline__ void issue(float* sums, unsigned of_a, unsigned of_b, int row, int column, bool fresh) {
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      mma(A::describe(of_a, row, step), B::describe(of_b, column, step), sums, fresh && step == 0,
          cuda::std::make_integer_sequence<int, mma_sums>());
    }
  }

  /// With `promote`, it is done with this stage when it returns. Otherwise it is done with the one before.
  __forceinline__ void multiply(Sums& sums, int index, int group_row, bool fresh) const {
    // In a cluster, an address also holds the block's rank, which a descriptor must not.
    const unsigned start = (cute::cast_smem_ptr_to_uint(stage(index)) & 0x3FFFF) / 16;
    const unsigned of_a = start + group_row * hopper_row_bytes / 16;
    const unsigned of_b = start + A::bytes / 16;
    constexpr int across = Config::tile_n / Config::mma_n;
    if constexpr (Config::promote) {
#pragma unroll
      for (int piece = 0; piece < Config::blocks * across; ++piece) {
        float partial[mma_sums];
        cute::warpgroup_arrive();
        issue(partial, of_a, of_b, piece / across * 64, piece % across * Config::mma_n, true);
        cute::warpgroup_commit_batch();
        cute::warpgroup_wait<0>();
        pin(partial);
#pragma unroll
        for (int i = 0; i < mma_sums; ++i) sums[piece * mma_sums + i] += partial[i];
      }
    } else {
      static_assert(across == 1);
      cute::warpgroup_arrive();
#pragma unroll
      for (int block = 0; block < Config::blocks; ++block)
        issue(sums + block * mma_sums, of_a, of_b, block * 64, 0, fresh);
      cute::warpgroup_commit_batch();
      cute::warpgroup_wait<1>();
    }
  }

  const Parameters& parameters_;
  const Sizes& sizes_;
  char* shared_;
  unsigned rows_;  ///< Of tiles of clusters, as the next two are.
  unsigned columns_;
  unsigned tiles_;
  int steps_;
};

}  // namespace preheat::fusion::device::hopper
