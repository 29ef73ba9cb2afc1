// The fused GEMM for sm_90a: a persistent, warp-specialised kernel in the manner of CUTLASS's. This file has its entry
// and its mainloop. Read hopper_pipeline.cuh first, which explains the barriers.
//
// A block has three warp groups. In the producer group (warps 0 to 3), a single thread fills a ring of shared-memory
// stages with k-tiles of A and B by TMA. The two consumer groups (warps 4 to 11) multiply those with WGMMA and then run
// the epilogue. They divide the work in one of two ways:
//
//   cooperative   Both groups work on every tile, one on its upper half and one on its lower half.
//   ping-pong     The groups take alternate whole tiles, so that one's epilogue overlaps the other's mainloop.
//
// The host generates a `Config` for each kernel (src/kernels/fusion/hopper.cpp). It has the members of an epilogue that
// common.cuh lists, and these:
//
//   Mma, mma_n                   CuTe's WGMMA operation, and the number of columns that it computes
//   a_k_major, b_k_major         whether each operand is contiguous along K
//   tile_m, tile_n, tile_k       the extents of a block's tile
//   row_blocks                   how many blocks of 64 rows, the height of a WGMMA, a consumer group has in a tile
//   ping_pong                    whether the schedule is ping-pong, and not cooperative
//   promote                      whether FP8 sums leave the tensor cores after each k-tile; see `multiply_stage`
//   subtile_n                    how many columns the epilogue handles at a time
//   unroll_subtiles              whether the epilogue's loop over those is unrolled
//   load_buffers, load_bytes     the number and the size of each consumer warp's buffers for the epilogue's loads
//   store_buffers, store_bytes   the same for its stores
//   map_count                    the number of tensor maps
#pragma once

#include "hopper_epilogue.cuh"
#include "hopper_operand.cuh"
#include "hopper_pipeline.cuh"
#include "hopper_tile_scheduler.cuh"

namespace preheat::fusion::device::hopper {

/// The body of the kernel. It lays out shared memory, gives each warp group its role, and runs the producer's and the
/// consumers' loops over the block's tiles.
template <class Config>
class Gemm {
 public:
  static __forceinline__ void run(const KernelParams& params) {
    extern __shared__ __align__(1024) char shared[];
    const Gemm gemm(params, shared);
    // The shuffle tells the compiler that all lanes have the same value, so that it can use uniform registers.
    const int warp = __shfl_sync(full_warp_mask, threadIdx.x / 32, 0);
    if (warp == 0) gemm.initialize();
    // No thread of this block or of its peer may use a barrier before it is initialised.
    if (gemm.scheduler_.cluster_size() == 1) {
      __syncthreads();
    } else {
      cute::cluster_sync();
    }
    // Nothing above touches a tensor, so it may overlap the previous kernel, which may still be writing our inputs.
    wait_for_previous_grid();
    launch_dependent_grids();
    if (warp < warps_per_group) {
      cutlass::arch::warpgroup_reg_dealloc<producer_registers>();
      if (warp == 0 && cute::elect_one_sync()) gemm.run_producer();
    } else {
      cutlass::arch::warpgroup_reg_alloc<consumer_registers>();
      gemm.run_consumer(warp - warps_per_group);
    }
  }

 private:
  using TileA = OperandTile<Config::a_k_major, Config::tile_m>;
  using TileB = OperandTile<Config::b_k_major, Config::tile_n>;
  using Barriers = SharedBarriers<Config>;
  using Epilogue = WarpEpilogue<Config>;
  /// One thread's registers of the result. A group's 128 threads share 64 by `tile_n` values in each row block.
  using Accumulator = float[Config::row_blocks * Config::tile_n / 2];

  static_assert(sizeof(Barriers) <= hopper_barrier_bytes);

  // A thread starts with 168 registers. The producer group keeps the fewest that `setmaxnreg` allows, and the two
  // consumer groups share the rest.
  static constexpr int producer_registers = 24;
  static constexpr int consumer_registers = 240;

  static constexpr int stage_bytes = TileA::bytes + TileB::bytes;
  /// The accumulator registers that one WGMMA writes in each thread.
  static constexpr int mma_registers = Config::mma_n / 2;
  /// A consumer starts the epilogue's loads this many k-tiles before the mainloop ends, which hides their latency.
  static constexpr int epilogue_lead = 4;
  /// The producer spreads its prefetches for the epilogue over this many last k-tiles. If all blocks issued theirs in
  /// one burst, they would hold up the loads of A and B.
  static constexpr int prefetch_window = 24;

  __forceinline__ Gemm(const KernelParams& params, char* shared)
      : params_(params), shared_(shared), scheduler_(params), k_tiles_(ceil_div(params.gemm.k, Config::tile_k)) {}

  int stage_count() const { return params_.gemm.stages; }

  // The parts of shared memory, in order. `HopperLayout` on the host works out the same sizes.
  Barriers& barriers() const { return *reinterpret_cast<Barriers*>(shared_); }
  char* epilogue_buffers(int warp) const { return shared_ + hopper_barrier_bytes + warp * Epilogue::shared_bytes; }
  char* stage(int index) const { return epilogue_buffers(hopper_consumer_warps) + index * stage_bytes; }

  /// Prefetches the tensor maps, and gives each barrier its count of arrivals. One warp calls it, and lane i takes the
  /// i-th of each kind.
  __forceinline__ void initialize() const {
    if (lane_id() < Config::map_count) prefetch_tensor_map(params_.maps + lane_id());
    if (lane_id() < stage_count()) {
      barriers().full_barrier[lane_id()].init(1);
      barriers().empty_barrier[lane_id()].init(Barriers::warps_per_stage * scheduler_.cluster_size());
    }
    if (lane_id() < consumer_groups) barriers().order_barrier[lane_id()].init(warps_per_group);
    if (lane_id() < hopper_consumer_warps) {
      for (Barrier& barrier : barriers().epilogue_load_barrier[lane_id()]) barrier.init(1);
    }
    cutlass::arch::fence_barrier_init();
  }

  /// Loads every k-tile of every tile of this block. A single thread calls it.
  __forceinline__ void run_producer() const {
    PipelineState write{0, 1};  // With parity 1, the first lap finds every stage empty.
    for (unsigned tile = scheduler_.first_tile(); tile < scheduler_.tile_count(); tile += scheduler_.cluster_count()) {
      const Origin origin = scheduler_.origin_of(tile);
      int prefetched = 0;
#pragma unroll 1
      for (int k_tile = 0; k_tile < k_tiles_; ++k_tile, write.advance(stage_count())) {
        barriers().empty_barrier[write.index].wait(write.phase);
        Barrier& full_barrier = barriers().full_barrier[write.index];
        full_barrier.arrive_and_expect_tx(stage_bytes);  // This includes the bytes that the peer multicasts.
        // Blocks that are neighbours along N share A, and neighbours along M share B.
        TileA::load(params_.maps, full_barrier, stage(write.index), scheduler_.rank_n(), params_.gemm.cluster_n,
                    origin.row, k_tile * Config::tile_k, params_.batch_coordinate(0, origin.batch));
        TileB::load(params_.maps + 1, full_barrier, stage(write.index) + TileA::bytes, scheduler_.rank_m(),
                    params_.gemm.cluster_m, origin.column, k_tile * Config::tile_k,
                    params_.batch_coordinate(1, origin.batch));
        // Bring the epilogue's inputs into the L2 cache, in proportion to the progress through the window. With a short
        // K the epilogue's own loads follow at once, so nothing is prefetched.
        if constexpr (Epilogue::prefetch_count != 0) {
          const int window = min(k_tiles_, prefetch_window);
          const int progress = k_tiles_ > 2 * epilogue_lead ? max(k_tile + 1 - (k_tiles_ - window), 0) : 0;
#pragma unroll 1
          while (prefetched * window < progress * Epilogue::prefetch_count) Epilogue::prefetch(origin, prefetched++);
        }
      }
    }
    // This is CUTLASS's `producer_tail`. The peer's consumers arrive on this block's empty barriers, so the block must
    // not exit, and give up its shared memory, until every stage has been released for the last time.
#pragma unroll 1
    for (int i = 0; i < stage_count(); ++i, write.advance(stage_count()))
      barriers().empty_barrier[write.index].wait(write.phase);
  }

  /// Runs the mainloop and the epilogue of each tile of this warp's group. `warp` counts the consumer warps, from 0.
  __forceinline__ void run_consumer(int warp) const {
    const int group = warp / warps_per_group;
    const int group_row = Config::ping_pong ? 0 : group * Config::row_blocks * 64;
    Epilogue epilogue(epilogue_buffers(warp), barriers().epilogue_load_barrier[warp]);
    PipelineState read;
    unsigned order_phase = group == 0;  // With parity 1, group 0 does not wait for its first turn.
    unsigned tile = scheduler_.first_tile();
    const auto skip_other_groups_tile = [&] {
      tile += scheduler_.cluster_count();
      read.skip(k_tiles_, stage_count());
    };
    if (Config::ping_pong && group == 1) skip_other_groups_tile();

    for (; tile < scheduler_.tile_count(); tile += scheduler_.cluster_count()) {
      Origin origin = scheduler_.origin_of(tile);
      origin.row += group_row + warp % warps_per_group * hopper_warp_rows;
      Accumulator accumulator;  // Without `promote`, the first WGMMA overwrites it.
      if constexpr (Config::promote) {
#pragma unroll
        for (float& value : accumulator) value = 0;
      }
      if constexpr (Config::ping_pong) barriers().order_barrier[group].wait(order_phase);

      // Without `promote`, one k-tile's WGMMAs stay in flight while the next is issued, so each stage is released one
      // iteration late, and the last one after the loop.
      int previous_stage = 0;
      const auto mainloop = [&](int k_tile, int end) {
#pragma unroll 1
        for (; k_tile < end; ++k_tile, read.advance(stage_count())) {
          barriers().full_barrier[read.index].wait(read.phase);
          multiply_stage(accumulator, read.index, group_row, k_tile == 0);
          if (Config::promote || k_tile != 0) release_stage(Config::promote ? read.index : previous_stage);
          previous_stage = read.index;
        }
      };
      const int split = max(1, k_tiles_ - epilogue_lead);
      mainloop(0, split);
      epilogue.start_loads(origin);
      mainloop(split, k_tiles_);

      // All of this tile's WGMMAs have been issued, so the other group may queue its own behind them.
      if constexpr (Config::ping_pong) {
        if (lane_id() == 0) barriers().order_barrier[1 - group].arrive();
        order_phase ^= 1;
      }
      if constexpr (!Config::promote) {
        cute::warpgroup_wait<0>();
        fence_accumulator(accumulator);
        release_stage(previous_stage);
      }
      epilogue.run(origin, accumulator);
      if constexpr (Config::ping_pong) skip_other_groups_tile();
    }
    Epilogue::wait_for_stores();
  }

  /// Tells every producer in the cluster that this warp has finished with a stage. Lane r arrives on the empty barrier
  /// of the block with rank r, so each block gets one arrival from the warp.
  __forceinline__ void release_stage(int index) const {
    barriers().empty_barrier[index].arrive(/*cta_id=*/lane_id(), /*pred=*/lane_id() < scheduler_.cluster_size());
    __syncwarp();
  }

  /// Issues one WGMMA. CuTe takes each accumulator register as an argument of its own, hence the index sequence.
  template <int... I>
  static __forceinline__ void wgmma(uint64_t a, uint64_t b, float* accumulator, bool overwrite,
                                    cuda::std::integer_sequence<int, I...>) {
    Config::Mma::fma(a, b, accumulator[I]..., overwrite ? gmma::ScaleOut::Zero : gmma::ScaleOut::One);
  }

  /// Issues the WGMMAs of one k-tile, for the 64 rows from `row` on and the `mma_n` columns from `column` on.
  static __forceinline__ void issue_k_tile(float* accumulator, unsigned tile_a, unsigned tile_b, int row, int column,
                                           bool overwrite) {
#pragma unroll
    for (int k_block = 0; k_block < k_blocks; ++k_block) {
      wgmma(TileA::descriptor(tile_a, row, k_block), TileB::descriptor(tile_b, column, k_block), accumulator,
            overwrite && k_block == 0, cuda::std::make_integer_sequence<int, mma_registers>());
    }
  }

  /// Adds the product of one stage to the accumulator. With `promote`, this stage's WGMMAs have finished when it
  /// returns. Without, they are still in flight, and only those of the previous stage have finished.
  __forceinline__ void multiply_stage(Accumulator& accumulator, int index, int group_row, bool is_first) const {
    // In a cluster, the high bits of a shared-memory address hold the block's rank, which a descriptor must not have.
    const unsigned start = (cute::cast_smem_ptr_to_uint(stage(index)) & 0x3FFFF) / 16;
    const unsigned tile_a = start + group_row * TileA::line_bytes / 16;
    const unsigned tile_b = start + TileA::bytes / 16;
    constexpr int column_blocks = Config::tile_n / Config::mma_n;
    if constexpr (Config::promote) {
      // The tensor cores keep only about 14 bits of a sum of FP8 products. So each k-tile is summed from zero in
      // registers of its own, and ordinary f32 additions carry that into the accumulator.
#pragma unroll
      for (int block = 0; block < Config::row_blocks * column_blocks; ++block) {
        float partial[mma_registers];
        cute::warpgroup_arrive();
        issue_k_tile(partial, tile_a, tile_b, block / column_blocks * 64, block % column_blocks * Config::mma_n, true);
        cute::warpgroup_commit_batch();
        cute::warpgroup_wait<0>();
        fence_accumulator(partial);
#pragma unroll
        for (int i = 0; i < mma_registers; ++i) accumulator[block * mma_registers + i] += partial[i];
      }
    } else {
      static_assert(column_blocks == 1);
      cute::warpgroup_arrive();
#pragma unroll
      for (int block = 0; block < Config::row_blocks; ++block)
        issue_k_tile(accumulator + block * mma_registers, tile_a, tile_b, block * 64, 0, is_first);
      cute::warpgroup_commit_batch();
      cute::warpgroup_wait<1>();
    }
  }

  const KernelParams& params_;
  char* shared_;
  TileScheduler<Config> scheduler_;
  int k_tiles_;
};

}  // namespace preheat::fusion::device::hopper
