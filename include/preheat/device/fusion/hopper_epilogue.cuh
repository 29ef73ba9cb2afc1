// The epilogue of the Hopper kernel. Each warp works alone, on its 16 rows, a chunk of columns at a time. Whole tensors
// pass through buffers of the warp's own, which TMA fills and empties, and so also keeps within the tensors' bounds.
#pragma once

#include <cutlass/arch/barrier.h>

#include <cute/arch/copy_sm90_tma.hpp>

#include "common.cuh"

namespace preheat::fusion::device::hopper {

struct alignas(64) TensorMap {
  char bytes[128];
};

using Barrier = cutlass::arch::ClusterTransactionBarrier;

// TMA's rules for eviction from the L2 cache.
constexpr unsigned long long evict_normally = 0x1000000000000000;
constexpr unsigned long long evict_first = 0x12F0000000000000;

/// The kernel's parameters. The first two maps are of A and B.
struct Parameters {
  const Sizes& sizes;
  const TensorMap* maps;
  const Strided* tensors;

  int batch_in(int map, int batch) const { return (sizes.batched >> map & 1) != 0 ? batch : 0; }
};

/// A place in a ring of buffers, and the parity of the round.
struct Ring {
  int index = 0;
  unsigned phase = 0;

  void advance(int size) {
    if (++index != size) return;
    index = 0;
    phase ^= 1;
  }
};

/// What a warp is at: the corner of its share of a tile, or of a chunk.
struct Site {
  const Parameters& parameters;
  int batch;
  int row;
  int column;
};

inline int lane() { return threadIdx.x % 32; }

// Of a chunk, a thread has pairs of neighbours. Pair p lies in row lane / 4 + 8 * (p % 2), and starts at column
// 2 * (lane % 4) + 8 * (p / 2).
//
// The tensors of an epilogue follow. `Index` is the place among its loads or stores, and `Slot` among the kernel's
// strided tensors or maps. Loads keep the bits that they read, since decoding them at once would wait for the memory.

/// What a tensor does unless it says otherwise.
template <int Index>
struct Part {
  static constexpr int chunk_bytes = 0;
  /// Some time before a tile's first chunk.
  void begin(const Site&) {}
  void request(const Site&, char*, Barrier&) {}
  static void prefetch(const Site&) {}
  /// At the start of each chunk.
  void take(const char*, bool /*starts_rows*/) {}
  void put(char*) {}
  void send(const Site&, const char*) {}
};

template <class Config, int Index, int Slot>
struct Number : Part<Index> {
  float2 pair(const Parameters& parameters, int) const {
    return {parameters.tensors[Slot].number, parameters.tensors[Slot].number};
  }
};

template <class Config, int Index, int Slot, class Element>
struct Scalar : Part<Index> {
  void begin(const Site& at) { bits = *address_in<Element>(at.parameters.tensors[Slot], at.batch, 0, 0); }
  float2 pair(const Parameters&, int) const { return {Element::decode(bits), Element::decode(bits)}; }

  typename Element::Bits bits;
};

/// The lanes share out the tile's columns. Each chunk moves the rest to the front, so no register is indexed.
template <class Config, int Index, int Slot, class Element>
struct Row : Part<Index> {
  static constexpr int count = Config::tile_n / 32;
  static constexpr int in_chunk = Config::chunk / 32;

  void begin(const Site& at) {
    const int last = static_cast<int>(at.parameters.sizes.n) - 1;
#pragma unroll
    for (int i = 0; i < count; ++i)
      bits[i] = *address_in<Element>(at.parameters.tensors[Slot], at.batch, 0, min(at.column + 32 * i + lane(), last));
  }
  void take(const char*, bool) {
#pragma unroll
    for (int i = 0; i < in_chunk; ++i) {
      const auto front = bits[0];
#pragma unroll
      for (int j = 0; j + 1 < count; ++j) bits[j] = bits[j + 1];
      bits[count - 1] = front;
#pragma unroll
      for (int j = 0; j < 8; ++j)
        values[8 * i + j] = __shfl_sync(all_lanes, Element::decode(front), j / 2 * 8 + lane() % 4 * 2 + j % 2);
    }
  }
  float2 pair(const Parameters&, int p) const { return {values[p / 2 * 2], values[p / 2 * 2 + 1]}; }

  typename Element::Bits bits[count];
  float values[Config::chunk / 4];
};

template <class Config, int Index, int Slot, class Element>
struct Column : Part<Index> {
  static constexpr int count = 2 * Config::blocks;

  void begin(const Site& at) {
    const int last = static_cast<int>(at.parameters.sizes.m) - 1;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const int row = min(at.row + i / 2 * 64 + i % 2 * 8 + lane() / 4, last);
      bits[i] = *address_in<Element>(at.parameters.tensors[Slot], at.batch, row, 0);
    }
  }
  void take(const char*, bool starts_rows) {
    if (!starts_rows) return;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      values[i] = Element::decode(bits[i]);
      bits[i] = bits[count - 2 + i];
    }
  }
  float2 pair(const Parameters&, int p) const { return {values[p % 2], values[p % 2]}; }

  static_assert(count <= 4);
  typename Element::Bits bits[count];
  float values[2];
};

/// A whole tensor, whose chunk lies at `Offset` in a buffer, swizzled as widely as its rows are long.
template <class Config, int Index, int Slot, class Element, int Offset>
struct Whole : Part<Index> {
  using Pair = typename Element::Pair;
  static constexpr int count = Config::chunk / 4;
  static constexpr int row_bytes = Config::chunk / 2 * sizeof(Pair);
  static constexpr int chunk_bytes = hopper_warp_rows * row_bytes;

  static int offset(int p) {
    const int plain = lane() / 4 * row_bytes + lane() % 4 * sizeof(Pair);
    const int swizzle = (plain >> 7 & (row_bytes / 16 - 1)) << 4;
    const int next_rows = p % 2 * 8 * row_bytes;
    return Offset + next_rows + ((plain + p / 2 * 4 * static_cast<int>(sizeof(Pair))) ^ swizzle);
  }
  static const TensorMap* map(const Site& at) { return at.parameters.maps + Slot; }
  static int batch(const Site& at) { return at.parameters.batch_in(Slot, at.batch); }
  /// An element of the map may hold two values.
  static int column(const Site& at) {
    return sizeof(Pair) == sizeof(typename Element::Bits) ? at.column / 2 : at.column;
  }

  void request(const Site& at, char* buffer, Barrier& filled) {
    cute::SM90_TMA_LOAD_3D::copy(map(at), reinterpret_cast<uint64_t*>(&filled), evict_first, buffer + Offset,
                                 column(at), at.row, batch(at));
  }
  static void prefetch(const Site& at) {
    cute::SM90_TMA_LOAD_3D::PREFETCH::copy(map(at), column(at), at.row, batch(at));
  }
  void take(const char* buffer, bool) {
#pragma unroll
    for (int p = 0; p < count; ++p) pairs[p] = *reinterpret_cast<const Pair*>(buffer + offset(p));
  }
  float2 pair(const Parameters&, int p) const { return Element::decode_pair(pairs[p]); }

  void encode(const Site&, const float2 (&values)[count]) {
#pragma unroll
    for (int p = 0; p < count; ++p) pairs[p] = Element::encode(values[p].x, values[p].y);
  }
  void put(char* buffer) {
#pragma unroll
    for (int p = 0; p < count; ++p) *reinterpret_cast<Pair*>(buffer + offset(p)) = pairs[p];
  }
  void send(const Site& at, const char* buffer) {
    cute::SM90_TMA_STORE_3D::copy(map(at), buffer + Offset, column(at), at.row, batch(at));
  }

  Pair pairs[count];
};

/// Of the 16 values in a row that start with pair `p`. Four lanes hold them, in that pair and the next but one.
inline float largest_of_block(const float2* values, int p) {
  float largest = op::maximum(op::maximum(fabsf(values[p].x), fabsf(values[p].y)),
                              op::maximum(fabsf(values[p + 2].x), fabsf(values[p + 2].y)));
  largest = op::maximum(largest, __shfl_xor_sync(all_lanes, largest, 1));
  return op::maximum(largest, __shfl_xor_sync(all_lanes, largest, 2));
}

template <class Config, int Index, int Slot, int Offset>
struct Nvfp4Values : Whole<Config, Index, Slot, e2m1x2, Offset> {
  void encode(const Site&, const float2* values) {
#pragma unroll
    for (int block = 0; block < Config::chunk / 8; ++block) {
      const int first = block / 2 * 4 + block % 2;
      const float factor = block_factor(largest_of_block(values, first));
#pragma unroll
      for (int p = first; p <= first + 2; p += 2)
        this->pairs[p] = e2m1x2::encode(values[p].x * factor) | e2m1x2::encode(values[p].y * factor) << 4;
    }
  }
};

/// They are few, and go straight to memory: each of a row's four lanes writes one.
template <class Config, int Index, int Slot>
struct Nvfp4Scales : Part<Index> {
  void encode(const Site& at, const float2* values) {
    const Sizes& sizes = at.parameters.sizes;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float own = 0;
#pragma unroll
      for (int block = 0; block < Config::chunk / 16; ++block) {
        const float largest = largest_of_block(values, 4 * block + half);
        if (block == lane() % 4) own = largest;
      }
      const int row = at.row + 8 * half + lane() / 4;
      const int column = at.column + lane() % 4 * 16;
      if (lane() % 4 < Config::chunk / 16 && row < sizes.m && column < sizes.n)
        *scale_in(at.parameters.tensors[Slot], at.batch, row, column, sizes.n) = block_scale(own);
    }
  }
};

template <class Config, class = typename Config::Loads, class = typename Config::Stores>
class WarpEpilogue;

template <class Config, class... Loads, class... Stores>
class WarpEpilogue<Config, List<Loads...>, List<Stores...>> {
 public:
  /// Of a warp. Its buffers for loads come first.
  static constexpr int bytes = Config::load_buffers * Config::load_bytes + Config::store_buffers * Config::store_bytes;

  /// `filled` has a barrier for each buffer of loads.
  WarpEpilogue(char* buffers, Barrier* filled) : buffers_(buffers), filled_(filled) {}

  /// How many times `prefetch` is to be called for a tile.
  static constexpr int prefetches =
      Config::load_bytes == 0 ? 0 : Config::tile_m / hopper_warp_rows * (Config::tile_n / Config::chunk);

  /// Brings one chunk of a block's tile into the L2 cache.
  static __forceinline__ void prefetch(const Site& corner, unsigned index) {
    (Loads::prefetch({corner.parameters, corner.batch, corner.row + static_cast<int>(index / across) * hopper_warp_rows,
                      corner.column + static_cast<int>(index % across) * Config::chunk}),
     ...);
  }

  /// Starts the loads for a tile. The tensor cores should still have a few microseconds of work on it.
  __forceinline__ void begin(const Site& corner) {
    (load<Loads>().begin(corner), ...);
    if constexpr (requested_bytes != 0) {
      if (cute::elect_one_sync()) {
#pragma unroll
        for (int chunk = 0; chunk < Config::load_buffers && chunk < chunks; ++chunk)
          request(site_of(corner, chunk), (loading_.index + chunk) % Config::load_buffers);
      }
      __syncwarp();
    }
  }

  /// Loops that stay loops compile sooner, and cannot index registers: each block of 64 rows moves to the front.
  __forceinline__ void finish(const Site& corner, float (&sums)[Config::blocks * Config::tile_n / 2]) {
#pragma unroll 1
    for (int first = 0; first < chunks; first += across) {
#pragma unroll(Config::unrolled ? across : 1)
      for (int i = 0; i < across; ++i) {
        float own[2 * pairs];
        select<0>(own, sums, i);
        take(corner, first + i, i == 0);
        compute(site_of(corner, first + i), own);
        put(site_of(corner, first + i));
      }
#pragma unroll
      for (int i = Config::tile_n / 2; i < Config::blocks * Config::tile_n / 2; ++i)
        sums[i - Config::tile_n / 2] = sums[i];
    }
  }

  /// The block must not end while TMA reads its memory.
  static void drain() {
    if (cute::elect_one_sync()) cute::tma_store_wait<0>();
  }

 private:
  static constexpr int pairs = Config::chunk / 4;
  static constexpr int across = Config::tile_n / Config::chunk;
  static constexpr int chunks = Config::blocks * across;
  static constexpr int requested_bytes = (0 + ... + Loads::chunk_bytes);

  struct AllLoads : Loads... {};
  struct AllStores : Stores... {};

  template <class Load>
  Load& load() {
    return loads_;
  }
  template <class Store>
  Store& store() {
    return stores_;
  }
  template <int Index>
  static constexpr int index_of(const Part<Index>*) {
    return Index;
  }

  static Site site_of(const Site& corner, unsigned chunk) {
    return {corner.parameters, corner.batch, corner.row + static_cast<int>(chunk / across) * 64,
            corner.column + static_cast<int>(chunk % across) * Config::chunk};
  }

  template <int Chunk>
  static __forceinline__ void select(float* own, const float* sums, int chunk) {
    if (Chunk + 1 == across || chunk == Chunk) {
      // Being volatile, the moves stay behind a branch, and do not become a select for every chunk.
#pragma unroll
      for (int i = 0; i < 2 * pairs; ++i)
        asm volatile("mov.f32 %0, %1;" : "=f"(own[i]) : "f"(sums[Chunk * 2 * pairs + i]));
    } else if constexpr (Chunk + 1 < across) {
      select<Chunk + 1>(own, sums, chunk);
    }
  }

  __forceinline__ void request(const Site& at, int buffer) {
    filled_[buffer].arrive_and_expect_tx(requested_bytes);
    (load<Loads>().request(at, buffers_ + buffer * Config::load_bytes, filled_[buffer]), ...);
  }

  __forceinline__ void take(const Site& corner, int chunk, bool starts_rows) {
    if constexpr (requested_bytes != 0) filled_[loading_.index].wait(loading_.phase);
    (load<Loads>().take(buffers_ + loading_.index * Config::load_bytes, starts_rows), ...);
    if constexpr (requested_bytes != 0) {
      cute::tma_store_fence();  // TMA must not overwrite what is still being read.
      __syncwarp();
      if (chunk + Config::load_buffers < chunks && cute::elect_one_sync())
        request(site_of(corner, chunk + Config::load_buffers), loading_.index);
      __syncwarp();
      loading_.advance(Config::load_buffers);
    }
  }

  __forceinline__ void compute(const Site& at, const float* sums) {
    float2 results[sizeof...(Stores)][pairs];
#pragma unroll
    for (int p = 0; p < pairs; ++p) {
      const float2 given[]{load<Loads>().pair(at.parameters, p)..., {}};
      float in[2][sizeof...(Loads) + 1];
      float out[2][sizeof...(Stores)];
#pragma unroll
      for (int i = 0; i <= sizeof...(Loads); ++i) {
        in[0][i] = given[i].x;
        in[1][i] = given[i].y;
      }
      Config::apply(sums[2 * p], in[0], out[0]);
      Config::apply(sums[2 * p + 1], in[1], out[1]);
#pragma unroll
      for (int i = 0; i < sizeof...(Stores); ++i) results[i][p] = {out[0][i], out[1][i]};
    }
    (store<Stores>().encode(at, results[index_of(static_cast<Stores*>(nullptr))]), ...);
  }

  __forceinline__ void put(const Site& at) {
    char* buffer = buffers_ + Config::load_buffers * Config::load_bytes + storing_.index * Config::store_bytes;
    if (cute::elect_one_sync()) cute::tma_store_wait<Config::store_buffers - 1>();
    __syncwarp();
    (store<Stores>().put(buffer), ...);
    cute::tma_store_fence();
    __syncwarp();
    if (cute::elect_one_sync()) {
      (store<Stores>().send(at, buffer), ...);
      cute::tma_store_arrive();
    }
    __syncwarp();
    storing_.advance(Config::store_buffers);
  }

  char* buffers_;
  Barrier* filled_;
  Ring loading_;
  Ring storing_;
  AllLoads loads_;
  AllStores stores_;
};

}  // namespace preheat::fusion::device::hopper
