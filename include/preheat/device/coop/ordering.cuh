// The primitives that sort, rank and select. providers.cuh describes their form.
#pragma once

#include "groups.cuh"

namespace preheat_coop {

constexpr int next_power_of_two(int least) { return least <= 1 ? 1 : 2 * next_power_of_two((least + 1) / 2); }

/// CUB's merge sort needs a power of two of threads. A block of any other size is sorted as a partial tile of the next
/// power of two.
template <class S>
struct MergeSort {
  using T = typename S::T;
  using G = typename S::Group;
  static constexpr int threads = next_power_of_two(G::threads);

  struct Order {
    __forceinline__ bool operator()(const T& a, const T& b) const {
      return S::descending ? typename S::Op{}(b, a) : typename S::Op{}(a, b);
    }
  };
  struct Cub : cub::BlockMergeSortStrategy<T, typename S::V, threads, S::items, Cub> {
    __forceinline__ explicit Cub(typename Cub::TempStorage& storage)
        : Cub::BlockMergeSortStrategy(storage, G::rank()) {}
    __forceinline__ void SyncImplementation() const { G::sync(); }
  };
  using Storage = typename Cub::TempStorage;

  template <class Values, class Valid>
  static __forceinline__ void run(Storage& storage, T (&keys)[S::items], Values& values, Valid valid) {
    if constexpr (!is_given<Values>) {
      None none[S::items];
      run(storage, keys, none, valid);
    } else if constexpr (is_given<Valid> || threads != G::threads) {
      // CUB pads a partial thread with the greatest of this default and the thread's valid keys, so any of its keys
      // will do.
      Cub(storage).StableSort(keys, values, Order{}, valid_items<S>(valid), keys[0]);
    } else {
      Cub(storage).StableSort(keys, values, Order{});
    }
  }
};

template <class S>
struct RadixSort {
  using T = typename S::T;
  using G = typename S::Group;
  using Cub = cub::BlockRadixSort<T, G::x, S::items, typename S::V, 4, true, cub::BLOCK_SCAN_WARP_SCANS,
                                  cudaSharedMemBankSizeFourByte, G::y, G::z>;
  using Storage = typename Cub::TempStorage;

  template <class... Values>
  static __forceinline__ void sort(Storage& storage, T (&keys)[S::items], Values&... values) {
    if constexpr (S::descending) {
      Cub(storage).SortDescending(keys, values..., S::begin_bit, S::end_bit);
    } else {
      Cub(storage).Sort(keys, values..., S::begin_bit, S::end_bit);
    }
  }
  static __forceinline__ void run(Storage& storage, T (&keys)[S::items], None) { sort(storage, keys); }
  static __forceinline__ void run(Storage& storage, T (&keys)[S::items], typename S::V (&values)[S::items]) {
    sort(storage, keys, values);
  }
};

/// Maps a number to an unsigned integer with the same ordering, as a radix sort does. +0 and -0 map to the same value.
template <class S>
__forceinline__ auto ordered_bits(typename S::T key) {
  using Bits = conditional_t<sizeof key == 8, unsigned long long, unsigned>;
  constexpr Bits sign = Bits{1} << (8 * sizeof key - 1);
  Bits bits = 0;
  memcpy(&bits, &key, sizeof key);
  if (S::number == Number::floating_point && bits > sign) return Bits(bits ^ (sign | (sign - 1)));
  if (S::number == Number::floating_point) return Bits(bits | sign);
  return S::number == Number::signed_integer ? Bits(bits ^ sign) : bits;
}

template <class S>
struct RadixRank {
  using G = typename S::Group;
  static constexpr int width = S::end_bit - S::begin_bit;
  using Cub = cub::BlockRadixRank<G::x, width, S::descending, true, cub::BLOCK_SCAN_WARP_SCANS,
                                  cudaSharedMemBankSizeFourByte, G::y, G::z>;
  using Storage = typename Cub::TempStorage;

  struct IdentityDigitExtractor {
    __forceinline__ unsigned Digit(unsigned digit) const { return digit; }
  };

  static __forceinline__ void run(Storage& storage, Items<typename S::T, S::items> keys, int (&ranks)[S::items]) {
    unsigned digits[S::items];
#pragma unroll
    for (int i = 0; i < S::items; ++i) digits[i] = (ordered_bits<S>(keys.at[i]) >> S::begin_bit) & ((1U << width) - 1);
    Cub(storage).RankKeys(digits, ranks, IdentityDigitExtractor{});
  }
};

/// Top-k by radix selection, since CUB has no public top-k. It finds the k-th key one byte at a time, with a histogram
/// and a scan for each byte, and then compacts the keys that rank no worse to the front of the tile.
template <class S, bool = is_given<typename S::Op>>
struct TopK {
  using T = typename S::T;
  using G = typename S::Group;
  using Bits = decltype(ordered_bits<S>(T{}));
  using Sum = cub::BlockScan<unsigned, G::x, cub::BLOCK_SCAN_WARP_SCANS, G::y, G::z>;
  static constexpr int bins = (256 + G::threads - 1) / G::threads;  ///< Histogram bins per thread.
  static constexpr int tile = G::threads * S::items;

  struct Storage {
    typename Sum::TempStorage sum;
    unsigned digit;
    unsigned ties;
    union {
      unsigned counts[bins * G::threads];
      cub::Uninitialized<T[tile]> keys;
      cub::Uninitialized<typename S::V[tile]> values;
    };
  };

  /// Returns the `ties`-th smallest key of the block, where only the first `count` of this thread's `bits` are valid.
  /// On return, `ties` is how many keys equal to the result belong to the selection.
  static __forceinline__ Bits radix_select(Storage& storage, const Bits (&bits)[S::items], int count, unsigned& ties) {
    Bits found = 0;
    for (int shift = 8 * sizeof(T) - 8; shift >= 0; shift -= 8) {
      for (int i = 0; i < bins; ++i) storage.counts[G::rank() * bins + i] = 0;
      __syncthreads();
#pragma unroll
      for (int i = 0; i < S::items; ++i) {
        if (i < count && (bits[i] ^ found) >> shift < 256) atomicAdd(&storage.counts[(bits[i] >> shift) & 255], 1);
      }
      __syncthreads();
      unsigned own[bins];
      unsigned before[bins];
      for (int i = 0; i < bins; ++i) own[i] = storage.counts[G::rank() * bins + i];
      Sum(storage.sum).ExclusiveSum(own, before);
      for (int i = 0; i < bins; ++i) {
        if (before[i] < ties && ties <= before[i] + own[i]) {
          storage.digit = G::rank() * bins + i;
          storage.ties = ties - before[i];
        }
      }
      __syncthreads();
      found |= Bits{storage.digit} << shift;
      ties = storage.ties;
    }
    return found;
  }

  /// Moves each item to its place in the tile through shared memory. A place of -1 drops the item.
  template <class Item>
  static __forceinline__ void gather(Item (&buffer)[tile], Item (&items)[S::items], const int (&places)[S::items],
                                     int k) {
#pragma unroll
    for (int i = 0; i < S::items; ++i) {
      if (places[i] >= 0) buffer[places[i]] = items[i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < S::items; ++i) {
      if (G::rank() * S::items + i < k) items[i] = buffer[G::rank() * S::items + i];
    }
  }

  template <class Values, class Valid>
  static __forceinline__ void run(Storage& storage, T (&keys)[S::items], Values& values, int k, Valid valid) {
    k = ::min(k, valid_items<S>(valid));
    if (k <= 0) return;
    const int count = valid_items<S>(valid) - G::rank() * S::items;
    constexpr Bits all = ~Bits{0} >> (8 * (sizeof(Bits) - sizeof(T)));
    Bits bits[S::items];
#pragma unroll
    for (int i = 0; i < S::items; ++i) bits[i] = ordered_bits<S>(keys[i]) ^ (S::descending ? all : 0);
    unsigned ties = k;
    const Bits last = radix_select(storage, bits, count, ties);

    // One scan computes two prefix counts: of the better keys in its low 16 bits, and of the ties in its high 16 bits.
    unsigned own[S::items];
    unsigned before[S::items];
#pragma unroll
    for (int i = 0; i < S::items; ++i) own[i] = i >= count || bits[i] > last ? 0 : bits[i] == last ? 1 << 16 : 1;
    Sum(storage.sum).ExclusiveSum(own, before);
    int places[S::items];
#pragma unroll
    for (int i = 0; i < S::items; ++i) {
      const bool chosen = own[i] == 1 || (own[i] != 0 && before[i] >> 16 < ties);
      places[i] = chosen ? static_cast<int>((before[i] & 0xFFFF) + ::min(before[i] >> 16, ties)) : -1;
    }
    gather(storage.keys.Alias(), keys, places, k);
    if constexpr (is_given<Values>) {
      __syncthreads();
      gather(storage.values.Alias(), values, places, k);
    }
  }
};

/// Radix selection cannot follow the order of a comparison operator, so this sorts the whole tile instead.
template <class S>
struct TopK<S, true> {
  using Storage = typename MergeSort<S>::Storage;

  template <class Values, class Valid>
  static __forceinline__ void run(Storage& storage, typename S::T (&keys)[S::items], Values& values, int, Valid valid) {
    MergeSort<S>::run(storage, keys, values, valid);
  }
};

}  // namespace preheat_coop
