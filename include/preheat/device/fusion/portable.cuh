// The fused GEMM for sm_80 and later: a multistage kernel of `cp.async`, `ldmatrix` and `mma.sync`. It is the fallback
// for whatever the Hopper kernel cannot address. Strides, layouts and alignments are run-time values, so one compiled
// kernel serves them all.
#pragma once

#include "portable_operand.cuh"
#include "portable_visitors.cuh"
#include "tile_order.cuh"

namespace preheat::fusion::device::portable {

constexpr int stages = portable_stages;

/// Adds the product of a 16x16 fragment of A and a 16x8 fragment of B to a 16x8 accumulator.
template <bool IsBf16>
__forceinline__ void mma_m16n8k16(float (&accumulator)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define PREHEAT_MMA(type)                                                                      \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                   \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
      : "+f"(accumulator[0]), "+f"(accumulator[1]), "+f"(accumulator[2]), "+f"(accumulator[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (IsBf16) {
    PREHEAT_MMA("bf16");
  } else {
    PREHEAT_MMA("f16");
  }
#undef PREHEAT_MMA
}

template <class A, class B, int Tile, class Epilogue, class = typename Epilogue::Loads,
          class = typename Epilogue::Stores>
struct Gemm;

/// A block computes square tiles of `Tile` by `Tile` elements, with its eight warps arranged two down and four across.
/// `A` and `B` are the operands' element types. `tensors` holds A, B, A's scales, B's scales, the loads and the stores.
template <class A, class B, int Tile, class Epilogue, class... Loads, class... Stores>
struct Gemm<A, B, Tile, Epilogue, TypeList<Loads...>, TypeList<Stores...>> {
  // A warp's part of a tile, in MMAs of 16 rows by 8 columns.
  static constexpr int mmas_m = Tile / 2 / 16;
  static constexpr int mmas_n = Tile / 4 / 8;
  static constexpr int operand_bytes = OperandLoader<A, Tile>::bytes;
  /// The epilogue reuses the stages for the tile's accumulator, with rows of this many floats. The padding puts the
  /// rows that a warp writes together in different banks.
  static constexpr int pitch = Tile + 8;
  static_assert(Tile * pitch * sizeof(float) <= stages * 2 * operand_bytes);

  using Accumulator = float[mmas_m][mmas_n][4];

  static __forceinline__ void run(const GemmParams& gemm, const StridedTensor* tensors) {
    extern __shared__ __align__(128) char shared[];
    using Index = unsigned long long;
    const Index rows = (gemm.m + Tile - 1) / Tile;
    const Index columns = (gemm.n + Tile - 1) / Tile;
    // A block has more than one tile only if there are more tiles than a grid can have blocks.
    for (Index tile = blockIdx.x; tile < gemm.batch * rows * columns; tile += gridDim.x) {
      const Coord<Index> coord = rasterize<Index>(tile, rows, columns, gemm.group);
      const Coord<long long> origin{static_cast<long long>(coord.batch), static_cast<long long>(coord.row * Tile),
                                    static_cast<long long>(coord.column * Tile)};
      Accumulator accumulator{};
      mainloop(accumulator, shared, {tensors[0], tensors[2], origin.batch, origin.row, gemm.m, gemm.k},
               {tensors[1], tensors[3], origin.batch, origin.column, gemm.n, gemm.k});
      __syncthreads();
      write_to_shared(accumulator, reinterpret_cast<float*>(shared));
      __syncthreads();
      run_epilogue(reinterpret_cast<float*>(shared), origin, gemm, tensors);
      __syncthreads();
    }
  }

  static int warp_row() { return threadIdx.x / 128 * (Tile / 2); }
  static int warp_column() { return threadIdx.x / 32 % 4 * (Tile / 4); }

  /// Iteration i loads k-tile i and multiplies k-tile i - (`stages` - 1), so the first iterations only load and the
  /// last ones only multiply. Each commits one group of copies, even an empty one, so that the wait's count always
  /// means that the k-tile to be multiplied has landed. The one `__syncthreads` then makes all threads' copies of it
  /// visible, and also frees the stage that the previous iteration multiplied, which this one overwrites.
  static __forceinline__ void mainloop(Accumulator& accumulator, char* shared, const OperandLoader<A, Tile>& a,
                                       const OperandLoader<B, Tile>& b) {
    int stage = 0;
#pragma unroll 1
    for (long long load_k = 0; load_k < a.k + (stages - 1) * tile_k; load_k += tile_k) {
      asm volatile("cp.async.wait_group %0;" ::"n"(stages - 2) : "memory");
      __syncthreads();
      if (load_k < a.k) {
        a.load_tile(shared + stage * 2 * operand_bytes, load_k);
        b.load_tile(shared + (stage * 2 + 1) * operand_bytes, load_k);
      }
      asm volatile("cp.async.commit_group;" ::: "memory");
      stage = (stage + 1) % stages;
      if (load_k >= (stages - 1) * tile_k) multiply_stage(accumulator, shared + stage * 2 * operand_bytes, a, b);
    }
  }

  static __forceinline__ void multiply_stage(Accumulator& accumulator, const char* stage,
                                             const OperandLoader<A, Tile>& a, const OperandLoader<B, Tile>& b) {
    const int matrix = threadIdx.x % 32 / 8;  // Which of `ldmatrix`'s four matrices this lane addresses.
#pragma unroll
    for (int at_k = 0; at_k < tile_k; at_k += 16) {
      unsigned fragments_b[mmas_n / 2][4];  // Each serves two MMAs.
#pragma unroll
      for (int j = 0; j < mmas_n / 2; ++j)
        b.load_fragment(fragments_b[j], stage + operand_bytes, warp_column() + 16 * j + matrix / 2 * 8,
                        at_k + matrix % 2 * 8);
#pragma unroll
      for (int i = 0; i < mmas_m; ++i) {
        unsigned fragment_a[4];
        a.load_fragment(fragment_a, stage, warp_row() + 16 * i + matrix % 2 * 8, at_k + matrix / 2 * 8);
#pragma unroll
        for (int j = 0; j < mmas_n; ++j)
          mma_m16n8k16<is_same<A, bf16>>(accumulator[i][j], fragment_a, fragments_b[j / 2][j % 2 * 2],
                                         fragments_b[j / 2][j % 2 * 2 + 1]);
      }
    }
  }

  /// Writes the accumulator to shared memory in row-major order. The epilogue can then be a short rolled loop in which
  /// neighbouring lanes have neighbouring columns, so that its accesses to global memory coalesce.
  static __forceinline__ void write_to_shared(const Accumulator& accumulator, float* tile) {
    tile += (warp_row() + threadIdx.x % 32 / 4) * pitch + warp_column() + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < mmas_m * 2; ++i) {
#pragma unroll
      for (int j = 0; j < mmas_n; ++j) {
        const float* pair = accumulator[i / 2][j] + i % 2 * 2;
        *reinterpret_cast<float2*>(tile + 8 * i * pitch + 8 * j) = {pair[0], pair[1]};
      }
    }
  }

  /// Each thread walks down one column of the tile. It loads the inputs of several rows before it stores any result. An
  /// output may be an input, so the compiler could not move those loads above the stores to overlap them.
  static __forceinline__ void run_epilogue(const float* tile, const Coord<long long>& origin, const GemmParams& gemm,
                                           const StridedTensor* tensors) {
    constexpr int row_step = threads / Tile;
    constexpr int rows_at_once = 4;
    const int column = threadIdx.x % Tile;
    const auto coord_of = [&](int row) {
      return ElementCoord{origin.batch, origin.row + row, origin.column + column, gemm.n,
                          origin.row + row < gemm.m && origin.column + column < gemm.n};
    };
#pragma unroll 1
    for (int row = threadIdx.x / Tile; row < Tile && origin.row + row < gemm.m; row += row_step * rows_at_once) {
      float in[rows_at_once][sizeof...(Loads) + 1];  // One item is spare, because there may be no loads.
#pragma unroll
      for (int i = 0; i < rows_at_once; ++i) (Loads::load(in[i], tensors, coord_of(row + i * row_step)), ...);
#pragma unroll
      for (int i = 0; i < rows_at_once; ++i) {
        float out[sizeof...(Stores)];
        Epilogue::apply(tile[(row + i * row_step) * pitch + column], in[i], out);
        (Stores::store(out, tensors, coord_of(row + i * row_step)), ...);
      }
    }
  }
};

}  // namespace preheat::fusion::device::portable
