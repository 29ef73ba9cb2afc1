// A fused GEMM for sm_80 and later. Strides and layouts are run-time values, so one kernel serves them all. FP8 and
// NVFP4 become f16 on their way into shared memory, which is exact.
#pragma once

#include "common.cuh"

namespace preheat::fusion::device::portable {

constexpr int threads = portable_threads;
constexpr int stages = portable_stages;
constexpr int tile_k = portable_tile_k;

template <class A, class B>
constexpr bool same = false;
template <class A>
constexpr bool same<A, A> = true;

/// Tiles of one operand, from global to shared memory and on to registers. A tile lies in lines of `tile_k` values
/// along K; or, if the operand is transposed, of `Rows` values along its rows. A line's vectors of eight are swizzled.
template <class Element, int Rows>
struct Operand {
  static constexpr int bytes = Rows * tile_k * 2;
  using Bits = typename Element::Bits;

  const Strided& tensor;
  const Strided& scales;
  long long batch;
  long long first_row;
  long long rows;
  long long k;

  bool transposed() const { return sizeof(Bits) == 2 && (tensor.flags & Strided::transposed) != 0; }

  int offset(int line, int vector) const {
    return (line * (transposed() ? Rows : tile_k) + (vector ^ line % 8) * 8) * 2;
  }

  void fetch(char* tile, long long first_k) const {
#pragma unroll
    for (int pass = 0; pass < Rows * tile_k / 8 / threads; ++pass) {
      const unsigned index = pass * threads + threadIdx.x;
      const int line = transposed() ? index / (Rows / 8) : index / (tile_k / 8);
      const int vector = transposed() ? index % (Rows / 8) : index % (tile_k / 8);
      const long long row = first_row + (transposed() ? vector * 8 : line);
      const long long at_k = first_k + (transposed() ? line : vector * 8);
      const int count = row < rows && at_k < k ? min(8LL, transposed() ? rows - row : k - at_k) : 0;
      fetch_vector(tile + offset(line, vector), row, at_k, count);
    }
  }

  /// Four 8x8 matrices: this lane names the one that starts at this row and K.
  void read(unsigned (&registers)[4], const char* tile, int row, int at_k) const {
    const int lane = threadIdx.x % 8;
    const auto address = static_cast<unsigned>(
        __cvta_generic_to_shared(tile + (transposed() ? offset(at_k + lane, row / 8) : offset(row + lane, at_k / 8))));
    if (transposed()) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(registers[0]), "=r"(registers[1]), "=r"(registers[2]), "=r"(registers[3])
                   : "r"(address)
                   : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(registers[0]), "=r"(registers[1]), "=r"(registers[2]), "=r"(registers[3])
                   : "r"(address)
                   : "memory");
    }
  }

 private:
  /// `count` values, and then zeros.
  void fetch_vector(char* to, long long row, long long at_k, int count) const {
    const bool in_vectors = count == 8 && (tensor.flags & Strided::in_vectors) != 0;
    const long long step = transposed() ? tensor.row : tensor.column;
    const Bits* from = address_in<Element>(tensor, batch, row, same<Element, e2m1x2> ? at_k / 2 : at_k);
    unsigned pairs[4];
    if constexpr (sizeof(Bits) == 2) {
      if (in_vectors) {
        asm volatile(
            "cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(static_cast<unsigned>(__cvta_generic_to_shared(to))),
            "l"(from)
            : "memory");
        return;
      }
      const uint4 gathered = gather<uint4>(from, step, count);
      memcpy(pairs, &gathered, sizeof pairs);
    } else if constexpr (same<Element, e2m1x2>) {
      const unsigned bits =
          in_vectors ? *reinterpret_cast<const unsigned*>(from) : gather<unsigned>(from, step, count / 2);
      const float scale = count == 0 ? 0 : e4m3::decode(*scale_in(scales, batch, row, at_k, k));
#pragma unroll
      for (int i = 0; i < 4; ++i)
        pairs[i] = f16::encode(e2m1x2::decode(bits >> 8 * i) * scale, e2m1x2::decode(bits >> (8 * i + 4)) * scale);
    } else {
      using Eight = unsigned long long;
      const Eight bits = in_vectors ? *reinterpret_cast<const Eight*>(from) : gather<Eight>(from, step, count);
#pragma unroll
      for (int i = 0; i < 4; ++i) pairs[i] = Element::to_halves(bits >> 16 * i);
    }
    *reinterpret_cast<uint4*>(to) = {pairs[0], pairs[1], pairs[2], pairs[3]};
  }

  template <class Vector>
  static Vector gather(const Bits* from, long long step, int count) {
    Bits items[sizeof(Vector) / sizeof(Bits)];
#pragma unroll
    for (int i = 0; i < static_cast<int>(sizeof(Vector) / sizeof(Bits)); ++i) items[i] = i < count ? from[i * step] : 0;
    Vector vector;
    memcpy(&vector, items, sizeof vector);
    return vector;
  }
};

template <bool IsBf16>
__forceinline__ void multiply(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#define PREHEAT_MMA(type)                                                    \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (IsBf16) {
    PREHEAT_MMA("bf16");
  } else {
    PREHEAT_MMA("f16");
  }
#undef PREHEAT_MMA
}

/// One element of the result. Neighbouring lanes have neighbouring columns, and all lanes take part.
struct Spot {
  long long batch;
  long long row;
  long long column;
  long long columns;
  bool inside;
};

// The tensors of an epilogue. `Index` is the place among its loads or stores, and `Slot` among the kernel's tensors.

template <int Index, int Slot>
struct Number {
  static void load(float* values, const Strided* tensors, const Spot&) { values[Index] = tensors[Slot].number; }
};

template <int Index, int Slot, class Element>
struct Plain {
  static void load(float* values, const Strided* tensors, const Spot& at) {
    values[Index] = Element::decode(at.inside ? *address_in<Element>(tensors[Slot], at.batch, at.row, at.column) : 0);
  }
  static void store(const float* values, const Strided* tensors, const Spot& at) {
    if (at.inside) *address_in<Element>(tensors[Slot], at.batch, at.row, at.column) = Element::encode(values[Index]);
  }
};

inline float largest_of_block(float value) {
  value = fabsf(value);
#pragma unroll
  for (int lanes = 1; lanes < 16; lanes *= 2) value = op::maximum(value, __shfl_xor_sync(all_lanes, value, lanes));
  return value;
}

template <int Index, int Slot>
struct Nvfp4Values {
  static void store(const float* values, const Strided* tensors, const Spot& at) {
    const unsigned own = e2m1x2::encode(values[Index] * block_factor(largest_of_block(values[Index])));
    const unsigned next = __shfl_xor_sync(all_lanes, own, 1);
    if (at.inside && at.column % 2 == 0)
      *address_in<e2m1x2>(tensors[Slot], at.batch, at.row, at.column / 2) = own | next << 4;
  }
};

template <int Index, int Slot>
struct Nvfp4Scales {
  static void store(const float* values, const Strided* tensors, const Spot& at) {
    const e4m3::Bits scale = block_scale(largest_of_block(values[Index]));
    if (at.inside && at.column % 16 == 0) *scale_in(tensors[Slot], at.batch, at.row, at.column, at.columns) = scale;
  }
};

template <class A, class B, int Tile, class Epilogue, class = typename Epilogue::Loads,
          class = typename Epilogue::Stores>
struct Gemm;

/// Eight warps, two down and four across, share a square tile. The first four tensors are A, B and their scales.
template <class A, class B, int Tile, class Epilogue, class... Loads, class... Stores>
struct Gemm<A, B, Tile, Epilogue, List<Loads...>, List<Stores...>> {
  static constexpr int down = Tile / 2 / 16;
  static constexpr int across = Tile / 4 / 8;
  static constexpr int operand_bytes = Operand<A, Tile>::bytes;
  /// Of the tile of sums in shared memory; the padding keeps a warp's rows in different banks.
  static constexpr int pitch = Tile + 8;
  static_assert(Tile * pitch * sizeof(float) <= stages * 2 * operand_bytes);

  using Sums = float[down][across][4];

  static __forceinline__ void run(const Sizes& sizes, const Strided* tensors) {
    extern __shared__ __align__(128) char shared[];
    using Index = unsigned long long;
    const Index rows = (sizes.m + Tile - 1) / Tile;
    const Index columns = (sizes.n + Tile - 1) / Tile;
    for (Index tile = blockIdx.x; tile < sizes.batch * rows * columns; tile += gridDim.x) {
      const Place<Index> place = place_of<Index>(tile, rows, columns, sizes.group);
      const Place<long long> corner{static_cast<long long>(place.batch), static_cast<long long>(place.row * Tile),
                                    static_cast<long long>(place.column * Tile)};
      Sums sums{};
      accumulate(sums, shared, {tensors[0], tensors[2], corner.batch, corner.row, sizes.m, sizes.k},
                 {tensors[1], tensors[3], corner.batch, corner.column, sizes.n, sizes.k});
      __syncthreads();
      spread(sums, reinterpret_cast<float*>(shared));
      __syncthreads();
      finish(reinterpret_cast<float*>(shared), corner, sizes, tensors);
      __syncthreads();
    }
  }

  static int warp_row() { return threadIdx.x / 128 * (Tile / 2); }
  static int warp_column() { return threadIdx.x / 32 % 4 * (Tile / 4); }

  static __forceinline__ void accumulate(Sums& sums, char* shared, const Operand<A, Tile>& a,
                                         const Operand<B, Tile>& b) {
    // The first rounds only fetch. Each then overwrites the stage that the round before it has read.
    int stage = 0;
#pragma unroll 1
    for (long long ahead = 0; ahead < a.k + (stages - 1) * tile_k; ahead += tile_k) {
      asm volatile("cp.async.wait_group %0;" ::"n"(stages - 2) : "memory");
      __syncthreads();
      if (ahead < a.k) {
        a.fetch(shared + stage * 2 * operand_bytes, ahead);
        b.fetch(shared + (stage * 2 + 1) * operand_bytes, ahead);
      }
      asm volatile("cp.async.commit_group;" ::: "memory");
      stage = (stage + 1) % stages;
      if (ahead >= (stages - 1) * tile_k) multiply_stage(sums, shared + stage * 2 * operand_bytes, a, b);
    }
  }

  static __forceinline__ void multiply_stage(Sums& sums, const char* stage, const Operand<A, Tile>& a,
                                             const Operand<B, Tile>& b) {
    const int matrix = threadIdx.x % 32 / 8;
#pragma unroll
    for (int at_k = 0; at_k < tile_k; at_k += 16) {
      unsigned of_b[across / 2][4];
#pragma unroll
      for (int j = 0; j < across / 2; ++j)
        b.read(of_b[j], stage + operand_bytes, warp_column() + 16 * j + matrix / 2 * 8, at_k + matrix % 2 * 8);
#pragma unroll
      for (int i = 0; i < down; ++i) {
        unsigned of_a[4];
        a.read(of_a, stage, warp_row() + 16 * i + matrix % 2 * 8, at_k + matrix / 2 * 8);
#pragma unroll
        for (int j = 0; j < across; ++j)
          multiply<same<A, bf16>>(sums[i][j], of_a, of_b[j / 2][j % 2 * 2], of_b[j / 2][j % 2 * 2 + 1]);
      }
    }
  }

  static __forceinline__ void spread(const Sums& sums, float* tile) {
    tile += (warp_row() + threadIdx.x % 32 / 4) * pitch + warp_column() + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < down * 2; ++i) {
#pragma unroll
      for (int j = 0; j < across; ++j) {
        const float* pair = sums[i / 2][j] + i % 2 * 2;
        *reinterpret_cast<float2*>(tile + 8 * i * pitch + 8 * j) = {pair[0], pair[1]};
      }
    }
  }

  /// A thread keeps to one column. It loads for several rows before it stores any, so that the loads overlap.
  static __forceinline__ void finish(const float* tile, const Place<long long>& corner, const Sizes& sizes,
                                     const Strided* tensors) {
    constexpr int step = threads / Tile;
    constexpr int together = 4;
    const int column = threadIdx.x % Tile;
    const auto spot = [&](int row) {
      return Spot{corner.batch, corner.row + row, corner.column + column, sizes.n,
                  corner.row + row < sizes.m && corner.column + column < sizes.n};
    };
#pragma unroll 1
    for (int row = threadIdx.x / Tile; row < Tile && corner.row + row < sizes.m; row += step * together) {
      float in[together][sizeof...(Loads) + 1];
#pragma unroll
      for (int i = 0; i < together; ++i) (Loads::load(in[i], tensors, spot(row + i * step)), ...);
#pragma unroll
      for (int i = 0; i < together; ++i) {
        float out[sizeof...(Stores)];
        Epilogue::apply(tile[(row + i * step) * pitch + column], in[i], out);
        (Stores::store(out, tensors, spot(row + i * step)), ...);
      }
    }
  }
};

}  // namespace preheat::fusion::device::portable
