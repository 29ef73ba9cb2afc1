// The primitives that combine items (reduce, scan, adjacent difference, discontinuity and histogram), and the built-in
// operators. providers.cuh describes their form.
#pragma once

#include "groups.cuh"

namespace preheat_coop {

#define PREHEAT_OPERATOR(name, Result, expression)                                         \
  template <class T>                                                                       \
  struct name {                                                                            \
    __forceinline__ Result operator()(const T& a, const T& b) const { return expression; } \
  };
PREHEAT_OPERATOR(op_product, T, (a) * (b))
PREHEAT_OPERATOR(op_and, T, (a) & (b))
PREHEAT_OPERATOR(op_or, T, a | b)
PREHEAT_OPERATOR(op_xor, T, a ^ b)
PREHEAT_OPERATOR(op_difference, T, a - b)
PREHEAT_OPERATOR(op_less, bool, a < b)
PREHEAT_OPERATOR(op_greater, bool, b < a)
PREHEAT_OPERATOR(op_not_equal, bool, a != b)
PREHEAT_OPERATOR(Minimum, T, b < a ? b : a)
PREHEAT_OPERATOR(Maximum, T, a < b ? b : a)
#undef PREHEAT_OPERATOR

// CUB recognises its own sum, minimum and maximum by their types, and then reduces a warp with a single instruction.
#if CUB_VERSION >= 200800
template <class T>
constexpr bool is_32_bit_integer = cuda::std::is_integral<T>::value && sizeof(T) == 4;
template <class T>
using op_sum = cuda::std::plus<>;
template <class T>
using op_min = conditional_t<is_32_bit_integer<T>, cuda::minimum<>, Minimum<T>>;
template <class T>
using op_max = conditional_t<is_32_bit_integer<T>, cuda::maximum<>, Maximum<T>>;
#else
template <class T>
using op_sum = cub::Sum;
template <class T>
using op_min = cub::Min;
template <class T>
using op_max = cub::Max;
#endif

/// Combines the first `count` of one thread's items, in order. The first item is always included.
template <class S>
__forceinline__ typename S::T thread_reduce(const typename S::T (&items)[S::items], int count = S::items) {
  typename S::T total = items[0];
#pragma unroll
  for (int i = 1; i < S::items; ++i) {
    if (i < count) total = typename S::Op{}(total, items[i]);
  }
  return total;
}

/// Selects CUB's block or warp reduction, according to the spec's group.
template <class S, class G = typename S::Group, bool = G::is_warp>
struct CubReduce {
  using Cub = cub::BlockReduce<typename S::T, G::x, S::algorithm, G::y, G::z>;
};
template <class S, class G>
struct CubReduce<S, G, true> {
  using Cub = cub::WarpReduce<typename S::T, G::threads>;
};

template <class S>
struct Reduce {
  using T = typename S::T;
  using Cub = typename CubReduce<S>::Cub;
  using Storage = typename Cub::TempStorage;

  template <class Valid>
  static __forceinline__ void run(Storage& storage, Items<T, S::items> items, Valid valid, T& total) {
    if constexpr (is_given<Valid>) {
      const int count = valid_items<S>(valid);
      const T own = thread_reduce<S>(items.at, count - S::Group::rank() * S::items);
      total = Cub(storage).Reduce(own, typename S::Op{}, (count + S::items - 1) / S::items);
    } else {
      total = Cub(storage).Reduce(thread_reduce<S>(items.at), typename S::Op{});
    }
  }
};

/// The scan of a block.
template <class S, bool inclusive, class G = typename S::Group, bool = G::is_warp>
struct Scan {
  using T = typename S::T;
  using Cub = cub::BlockScan<T, G::x, S::algorithm, G::y, G::z>;
  using Storage = typename Cub::TempStorage;

  template <class Initial, class... Aggregate>
  static __forceinline__ void scan(Storage& storage, T (&items)[S::items], Initial initial, Aggregate&... aggregate) {
    const typename S::Op op{};
    if constexpr (inclusive) {
      Cub(storage).InclusiveScan(items, items, op, aggregate...);
      if constexpr (is_given<Initial>) {
        for (T& item : items) item = op(initial, item);
      }
    } else {
      Cub(storage).ExclusiveScan(items, items, initial, op, aggregate...);
    }
  }
};

/// The scan of a warp. `cub::WarpScan` takes one item for each lane, so this scans the lanes' totals, and then each
/// lane scans its own items starting from its prefix.
template <class S, bool inclusive, class G>
struct Scan<S, inclusive, G, true> {
  using T = typename S::T;
  using Cub = cub::WarpScan<T, G::threads>;
  using Storage = typename Cub::TempStorage;

  template <class Initial, class... Aggregate>
  static __forceinline__ void scan(Storage& storage, T (&items)[S::items], Initial initial, Aggregate&... aggregate) {
    const typename S::Op op{};
    T before;
    Cub(storage).ExclusiveScan(thread_reduce<S>(items), before, op, aggregate...);
    bool is_first = G::rank() == 0;
    if constexpr (is_given<Initial>) {
      before = is_first ? initial : T(op(initial, before));
      is_first = false;
    }
#pragma unroll
    for (T& item : items) {
      const T through = is_first ? item : T(op(before, item));
      item = inclusive ? through : before;
      before = through;
      is_first = false;
    }
  }
};

/// Adapts `Scan` to the catalogue's arguments, of which `initial` and `aggregate` may be `None`.
template <class S, bool inclusive>
struct ScanPrimitive : Scan<S, inclusive> {
  using Base = Scan<S, inclusive>;
  using T = typename S::T;

  template <class Initial, class Aggregate>
  static __forceinline__ void run(typename Base::Storage& storage, T (&items)[S::items], Initial initial,
                                  Aggregate& aggregate) {
    if constexpr (!inclusive && !is_given<Initial>) {
      run(storage, items, T{}, aggregate);  // Only a sum may leave out `initial`, so it starts from zero.
    } else if constexpr (is_given<Aggregate>) {
      Base::scan(storage, items, initial, aggregate);
    } else {
      Base::scan(storage, items, initial);
    }
  }
};

template <class S>
struct InclusiveScan : ScanPrimitive<S, true> {};
template <class S>
struct ExclusiveScan : ScanPrimitive<S, false> {};

template <class S>
struct AdjacentDifference {
  using T = typename S::T;
  using G = typename S::Group;
  using Cub = cub::BlockAdjacentDifference<T, G::x, G::y, G::z>;
  using Storage = typename Cub::TempStorage;

  template <class... Neighbour>
  static __forceinline__ void subtract(Storage& storage, T (&items)[S::items], Neighbour... neighbour) {
    auto input = reinterpret_cast<Items<T, S::items>&>(items);
    if constexpr (S::mode == Mode::left) Cub(storage).SubtractLeft(input.at, items, typename S::Op{}, neighbour...);
    if constexpr (S::mode == Mode::right) Cub(storage).SubtractRight(input.at, items, typename S::Op{}, neighbour...);
  }
  static __forceinline__ void run(Storage& storage, T (&items)[S::items], None) { subtract(storage, items); }
  static __forceinline__ void run(Storage& storage, T (&items)[S::items], T neighbour) {
    subtract(storage, items, neighbour);
  }
};

template <class S>
struct Discontinuity {
  using T = typename S::T;
  using G = typename S::Group;
  using Cub = cub::BlockDiscontinuity<T, G::x, G::y, G::z>;
  using Storage = typename Cub::TempStorage;

  template <class... Neighbour>
  static __forceinline__ void flag(Storage& storage, T (&items)[S::items], int (&flags)[S::items],
                                   Neighbour... neighbour) {
    if constexpr (S::mode == Mode::heads) Cub(storage).FlagHeads(flags, items, typename S::Op{}, neighbour...);
    if constexpr (S::mode == Mode::tails) Cub(storage).FlagTails(flags, items, typename S::Op{}, neighbour...);
  }
  static __forceinline__ void run(Storage& storage, Items<T, S::items> items, int (&flags)[S::items], None) {
    flag(storage, items.at, flags);
  }
  static __forceinline__ void run(Storage& storage, Items<T, S::items> items, int (&flags)[S::items], T neighbour) {
    flag(storage, items.at, flags, neighbour);
  }
};

template <class S>
struct Histogram {
  using T = typename S::T;
  using G = typename S::Group;
  using Cub = cub::BlockHistogram<T, G::x, S::items, S::bins, S::algorithm, G::y, G::z>;
  using Storage = typename Cub::TempStorage;

  static __forceinline__ void run(Storage& storage, Items<T, S::items> items, unsigned* counts) {
    if constexpr (S::accumulate) {
      Cub(storage).Composite(items.at, counts);
    } else {
      Cub(storage).Histogram(items.at, counts);
    }
    __syncthreads();
  }
};

}  // namespace preheat_coop
