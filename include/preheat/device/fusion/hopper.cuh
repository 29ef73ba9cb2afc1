// The fused GEMM for sm_90a: a persistent, warp-specialised kernel in the manner of CUTLASS's. This file has its entry
// and the loop of each role. Read hopper_pipeline.cuh first, which explains the barriers.
//
// A block has a producer warp group (warps 0 to 3), in which a single thread fills a ring of shared-memory stages with
// k-tiles of A and B by TMA. Its consumer groups multiply those with WGMMA and then run the epilogue. They divide the
// work in one of three ways:
//
//   cooperative   Two groups work on every tile, one on its upper half and one on its lower half.
//   ping-pong     Two groups take alternate whole tiles, so that one's epilogue overlaps the other's mainloop.
//   single        A tile of 64 rows has one group. With few enough stages, two such blocks fit on an SM. The second may
//                 belong to the next kernel, which can then start to load the moment that this one ends.
//
// With few rows, the time is that of reading B from DRAM, and the tensor cores are mostly idle. A stage then holds only
// the rows of A that exist, which leaves more room for B. WGMMA still reads 64 rows, and so computes garbage from what
// follows them in shared memory; those rows of the accumulator reach no output.
//
// The host generates a `Config` for each kernel (src/kernels/fusion/hopper_source.cpp). It has the members that
// common.cuh lists, and these:
//
//   wgmma, mma_n                 a function that issues one WGMMA, and the number of columns that it computes
//   a_k_major, b_k_major         whether each operand is contiguous along K
//   tile_k                       the values of K in a stage
//   row_blocks                   how many blocks of 64 rows, the height of a WGMMA, a consumer group has in a tile
//   consumer_groups, ping_pong   the number of those groups, and whether they play ping-pong
//   promote                      whether FP8 sums leave the tensor cores after each k-tile; see hopper_mainloop.cuh
//   subtile_n                    how many columns the epilogue handles at a time
//   unroll_subtiles              whether the epilogue's loop over those is unrolled
//   load_buffers, load_bytes     the number and the size of each consumer warp's buffers for the epilogue's loads
//   store_buffers, store_bytes   the same for its stores
//   map_count                    the number of tensor maps
#pragma once

#include "hopper_block_scales.cuh"
#include "hopper_epilogue.cuh"
#include "hopper_mainloop.cuh"
#include "hopper_operand.cuh"
#include "hopper_pipeline.cuh"
#include "hopper_split_k.cuh"
#include "hopper_tile_scheduler.cuh"

namespace preheat::fusion::device::hopper {

/// The body of the kernel. It lays out shared memory, gives each warp group its role, and runs the producer's and the
/// consumers' loops over the block's tiles.
template <class Config>
class Gemm {
 public:
  static __forceinline__ void run(const KernelParams& params) {
    extern __shared__ __align__(1024) char shared[];
    // The shuffles tell the compiler that all lanes have the same values, so that it can use uniform registers. The
    // first also keeps it from working the address out again in every loop, from a slow special register.
    const unsigned address = __shfl_sync(full_warp_mask, cute::cast_smem_ptr_to_uint(shared), 0);
    const int warp = __shfl_sync(full_warp_mask, threadIdx.x / 32, 0);
    const Gemm gemm(params, static_cast<char*>(__cvta_shared_to_generic(address)));
    if (warp == 0) gemm.initialize();
    // No thread of this block or of its peer may use a barrier before it is initialised.
    if (gemm.place_.sharers() == 1) {
      __syncthreads();
    } else {
      cute::cluster_sync();
    }
    // The previous kernel may still be writing our inputs. Each role waits for it only just before it reads a tensor.
    if (warp < warps_per_group) {
      cutlass::arch::warpgroup_reg_dealloc<producer_registers>();
      if (warp == 0) gemm.run_producer();
      if (Config::block_scaled && warp == 1) gemm.run_scale_producer();
    } else {
      cutlass::arch::warpgroup_reg_alloc<consumer_registers>();
      gemm.run_consumer(warp - warps_per_group);
    }
  }

 private:
  static constexpr int b_count = Config::gated ? 2 : 1;
  using TileA = OperandTile<Config::a_k_major, Config::tile_m>;
  /// A gated layer has two of these side by side, which WGMMA reads as one.
  using TileB = OperandTile<Config::b_k_major, Config::result_n>;
  using Barriers = SharedBarriers<Config>;
  using Epilogue = WarpEpilogue<Config>;
  using Scales = StageScales<Config>;

  static_assert(sizeof(Barriers) <= hopper_barrier_bytes && sizeof(Scales) == hopper_scale_bytes(Config::tile_m));

  // The producer group keeps few registers, and the fewest where the consumers are short of them. The consumer groups
  // share the rest. A thread starts with 168, or with 128 in a block that has one consumer group, so that two of those
  // fit on an SM.
  static constexpr bool is_short_of_registers = Config::promote || (Config::ping_pong && Config::tile_n == 192);
  static constexpr int producer_registers =
      is_short_of_registers && !Config::grouped && !Config::block_scaled ? 24 : 40;
  static constexpr int consumer_registers =
      Config::consumer_groups == 1 ? 2 * 128 - producer_registers : (3 * 168 - producer_registers) / 2;

  /// A consumer starts the epilogue's loads this many k-tiles before the mainloop ends, which hides their latency.
  static constexpr int epilogue_lead = 4;

  __forceinline__ Gemm(const KernelParams& params, char* shared)
      : params_(params), shared_(shared), place_(params, Config::tile_k) {}

  int stage_count() const { return params_.gemm.stages; }
  int a_bytes() const { return params_.extra.a_rows * TileA::line_bytes; }
  int stage_bytes() const { return a_bytes() + b_count * TileB::bytes; }

  // The parts of shared memory, in order. `HopperLayout` on the host works out the same sizes.
  Barriers& barriers() const { return *reinterpret_cast<Barriers*>(shared_); }
  char* stage(int index) const { return shared_ + hopper_barrier_bytes + index * stage_bytes(); }
  char* epilogue_buffers(int warp) const { return stage(0) + params_.extra.ring_bytes + warp * Epilogue::shared_bytes; }
  Scales& scales(int index) const {
    return reinterpret_cast<Scales*>(epilogue_buffers(Barriers::consumer_warps))[index];
  }

  /// Prefetches the tensor maps, and gives each barrier its count of arrivals. One warp calls it, and lane i takes the
  /// i-th of each kind.
  __forceinline__ void initialize() const {
    if (lane_id() < Config::map_count) prefetch_tensor_map(params_.maps + lane_id());
    if (lane_id() < stage_count()) {
      barriers().full_barrier[lane_id()].init(Config::block_scaled ? 1 + 32 : 1);
      barriers().empty_barrier[lane_id()].init(Barriers::warps_per_stage * place_.sharers());
    }
    if (lane_id() < Config::consumer_groups) barriers().order_barrier[lane_id()].init(warps_per_group);
    if (lane_id() < Barriers::consumer_warps) {
      for (Barrier& barrier : barriers().epilogue_load_barrier[lane_id()]) barrier.init(1);
    }
    cutlass::arch::fence_barrier_init();
  }

  /// Loads every k-tile of every tile of this block. The whole warp finds the tiles, and one lane does the rest.
  __forceinline__ void run_producer() const {
    PipelineState write{0, 1};                                // With parity 1, the first lap finds every stage empty.
    if constexpr (Config::grouped) wait_for_previous_grid();  // The scheduler reads the offsets.
    for (TileScheduler<Config> tiles(params_, place_); tiles.has_tile(); tiles.advance()) {
      // Blocks that are neighbours along N share A, and neighbours along M share B.
      if (const Origin origin = tiles.origin(); cute::elect_one_sync()) {
        if (params_.gemm.cluster_n == 2) {
          load_tile<true, false>(origin, write);
        } else if (params_.gemm.cluster_m == 2) {
          load_tile<false, true>(origin, write);
        } else {
          load_tile<false, false>(origin, write);
        }
      }
      __syncwarp();
      write.skip(place_.k_tiles, stage_count());
    }
    // This is CUTLASS's `producer_tail`. The peer's consumers arrive on this block's empty barriers, so the block must
    // not exit, and give up its shared memory, until every stage has been released for the last time.
    if (place_.sharers() == 1 || !cute::elect_one_sync()) return;
#pragma unroll 1
    for (int i = 0; i < stage_count(); ++i, write.advance(stage_count()))
      barriers().empty_barrier[write.index].wait(write.phase);
  }

  /// Describes the load of operand `index` for a tile: 0 for A, and 1 or 2 for each B.
  __forceinline__ OperandLoad load_of(int index, const Origin& tile) const {
    const GemmParams& gemm = params_.gemm;
    const bool is_a = index == 0;
    const int rows_left = is_a ? tile.end_row - tile.row : static_cast<int>(gemm.n) - tile.column;
    const int whole = is_a ? params_.extra.a_rows : Config::result_n;
    // A group's last tile may have any height, so it is loaded whole, with the first rows of the next groups.
    const bool is_edge = rows_left < whole && !(is_a && Config::grouped);
    return {params_.maps + index + (is_edge ? Config::map_count - 1 - b_count : 0), is_a ? tile.row : tile.column,
            rows_left <= 0 ? 0
            : is_edge      ? params_.extra.edge_rows[!is_a]
                           : whole,
            params_.batch_coordinate(index, tile.batch),
            !is_a && params_.extra.streams_b != 0 ? evict_first : evict_normal};
  }

  /// Loads a tile's k-tiles. A small tile's WGMMAs take only about 130 cycles, and one thread must keep up with them.
  /// So each kind of cluster has its own copy of this loop, which only steps its addresses.
  template <bool MulticastA, bool MulticastB>
  __forceinline__ void load_tile(const Origin& origin, PipelineState write) const {
    const OperandLoad a = load_of(0, origin);
    const OperandLoad b[]{load_of(1, origin), load_of(b_count, origin)};
    const int bytes = (a.rows + b_count * b[0].rows) * TileA::line_bytes;  // This includes what the peer multicasts.
    const int rank = blockIdx.x % 2;
    Barrier* full_barrier = barriers().full_barrier + write.index;
    char* tile = stage(write.index);
    int stages_left = stage_count() - write.index;
    const int end_k = (place_.first_k_tile + place_.k_tiles) * Config::tile_k;
    wait_for_previous_grid();
#pragma unroll 1
    for (int k = place_.first_k_tile * Config::tile_k; k < end_k; k += Config::tile_k) {
      full_barrier[hopper_max_stages].wait(write.phase);  // This is the stage's empty barrier.
      full_barrier->arrive_and_expect_tx(bytes);
      // A tile can lie wholly outside only along the dimension that its cluster spans.
      if (!MulticastA || b[0].rows != 0) {
#pragma unroll
        for (int i = 0; i < b_count; ++i)
          TileB::template load<MulticastB>(b[i], rank, full_barrier, tile + a_bytes() + i * TileB::bytes, k);
      }
      if (!MulticastB || a.rows != 0) TileA::template load<MulticastA>(a, rank, full_barrier, tile, k);
      ++full_barrier;
      tile += stage_bytes();
      if (--stages_left == 0) {
        full_barrier = barriers().full_barrier;
        tile = stage(0);
        stages_left = stage_count();
        write.phase ^= 1;
      }
    }
  }

  /// Loads the block scales of every stage that `run_producer` fills.
  __forceinline__ void run_scale_producer() const {
    PipelineState write{0, 1};
    wait_for_previous_grid();
    for (TileScheduler<Config> tiles(params_, place_); tiles.has_tile(); tiles.advance()) {
      ScaleLoader<Config> loader(tiles.origin(), place_.first_k_tile);
#pragma unroll 1
      for (int k_tile = 0; k_tile < place_.k_tiles; ++k_tile, write.advance(stage_count())) {
        barriers().empty_barrier[write.index].wait(write.phase);
        loader.load(scales(write.index), barriers().full_barrier[write.index]);
      }
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
  }

  /// Runs the mainloop and the epilogue of each tile of this warp's group. `warp` counts the consumer warps, from 0.
  __forceinline__ void run_consumer(int warp) const {
    const int group = warp / warps_per_group;
    const int group_row = Config::ping_pong ? 0 : group * Config::row_blocks * 64;
    const int warp_row = group_row + warp % warps_per_group * hopper_warp_rows;
    const int k_tiles = place_.k_tiles;
    Epilogue epilogue(epilogue_buffers(warp), barriers().epilogue_load_barrier[warp]);
    Mainloop<Config> mainloop({barriers(), stage(0), stage_count(), stage_bytes(), a_bytes(), &scales(0)}, place_,
                              group_row, warp_row);
    unsigned order_phase = group == 0;  // With parity 1, group 0 does not wait for its first turn.
    TileScheduler<Config> tiles(params_, place_);
    const auto skip_other_groups_tile = [&] {
      tiles.advance();
      mainloop.skip(k_tiles);
    };
    if (Config::ping_pong && group == 1) skip_other_groups_tile();
    wait_for_previous_grid();
    // This must come second. The next kernel may assume that all before its predecessor has ended when it starts.
    launch_dependent_grids();

    for (; tiles.has_tile(); tiles.advance()) {
      const Origin origin = tiles.origin().moved_by(warp_row, 0);
      const bool has_rows = origin.row < origin.end_row;
      const bool runs_epilogue = has_rows && warp % place_.split == place_.split_rank;
      typename Mainloop<Config>::Accumulator accumulator;
      mainloop.begin(accumulator);
      if constexpr (Config::ping_pong) barriers().order_barrier[group].wait(order_phase);
      const int before_loads = max(1, k_tiles - epilogue_lead);
      // With a short K the epilogue's own loads follow at once, so nothing is prefetched.
      const bool prefetches = runs_epilogue && k_tiles > 2 * epilogue_lead;
      mainloop.multiply(accumulator, 0, before_loads, [&](int k_tile) {
        if (prefetches) epilogue.prefetch(origin, before_loads - 1 - k_tile);
      });
      if (runs_epilogue) epilogue.start_loads(origin);
      mainloop.multiply(accumulator, before_loads, k_tiles, [](int) {});
      // All of this tile's WGMMAs have been issued, so the other group may queue its own behind them.
      if constexpr (Config::ping_pong) {
        if (lane_id() == 0) barriers().order_barrier[1 - group].arrive();
        order_phase ^= 1;
      }
      mainloop.finish(accumulator);
      if constexpr (Config::row_blocks == 1) {
        if (place_.split > 1) reduce_split_k(accumulator, stage(0), place_, warp, has_rows);
      }
      if (runs_epilogue) epilogue.run(origin, accumulator);
      if constexpr (Config::ping_pong) skip_other_groups_tile();
    }
    Epilogue::wait_for_stores();
  }

  const KernelParams& params_;
  char* shared_;
  ClusterPlace place_;
};

}  // namespace preheat::fusion::device::hopper
