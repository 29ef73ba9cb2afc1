// The primitives that move items: load, store, exchange, shuffle and run-length decode. providers.cuh describes their
// form.
#pragma once

#include "groups.cuh"

namespace preheat_coop {

/// Selects CUB's block or warp classes, according to the spec's group.
template <class S, class G = typename S::Group, bool = G::is_warp>
struct CubMovement {
  template <auto algorithm>
  using Load = cub::BlockLoad<typename S::T, G::x, S::items, algorithm, G::y, G::z>;
  template <auto algorithm>
  using Store = cub::BlockStore<typename S::T, G::x, S::items, algorithm, G::y, G::z>;
  using Exchange = cub::BlockExchange<typename S::T, G::x, S::items, false, G::y, G::z>;
};

template <class S, class G>
struct CubMovement<S, G, true> {
  template <auto algorithm>
  using Load = cub::WarpLoad<typename S::T, S::items, algorithm, G::threads>;
  template <auto algorithm>
  using Store = cub::WarpStore<typename S::T, S::items, algorithm, G::threads>;
  using Exchange = cub::WarpExchange<typename S::T, S::items, G::threads>;
};

/// Returns whether an address is aligned for vector loads and stores. `Load` and `Store` choose the vectorised path
/// themselves, because some releases of CUB do not check the alignment, and one never vectorises a warp's load.
template <class T>
__forceinline__ bool is_vector_aligned(const T* address) {
  return reinterpret_cast<size_t>(address) % (sizeof(T) < 8 ? 16 : 32) == 0;
}

template <class S>
struct Load {
  using T = typename S::T;
  using Cub = typename CubMovement<S>::template Load<S::algorithm>;
  using Storage = typename Cub::TempStorage;

  template <class Valid, class Fill>
  static __forceinline__ void run(Storage& storage, const T* source, T (&items)[S::items], Valid valid, Fill fill) {
    if constexpr (is_given<Valid>) {
      Cub(storage).Load(source, items, valid_items<S>(valid), fill);
    } else if constexpr (S::vectorize) {
      if (is_vector_aligned(source))
        return cub::LoadDirectBlockedVectorized(S::Group::rank(), const_cast<T*>(source), items);
      cub::LoadDirectBlocked(S::Group::rank(), source, items);
    } else {
      Cub(storage).Load(source, items);
    }
  }
};

template <class S>
struct Store {
  using T = typename S::T;
  using Cub = typename CubMovement<S>::template Store<S::algorithm>;
  using Storage = typename Cub::TempStorage;

  template <class Valid>
  static __forceinline__ void run(Storage& storage, T* target, Items<T, S::items> items, Valid valid) {
    if constexpr (is_given<Valid>) {
      Cub(storage).Store(target, items.at, valid_items<S>(valid));
    } else if constexpr (S::vectorize) {
      if (is_vector_aligned(target)) return cub::StoreDirectBlockedVectorized(S::Group::rank(), target, items.at);
      cub::StoreDirectBlocked(S::Group::rank(), target, items.at);
    } else {
      Cub(storage).Store(target, items.at);
    }
  }
};

template <class S>
struct Exchange {
  using Cub = typename CubMovement<S>::Exchange;
  using Storage = typename Cub::TempStorage;

  template <class Ranks>
  static __forceinline__ void run(Storage& storage, typename S::T (&items)[S::items], Ranks ranks) {
    Cub exchange(storage);
    if constexpr (S::mode == Mode::blocked_to_striped) exchange.BlockedToStriped(items, items);
    if constexpr (S::mode == Mode::striped_to_blocked) exchange.StripedToBlocked(items, items);
    if constexpr (S::mode == Mode::blocked_to_warp_striped) exchange.BlockedToWarpStriped(items, items);
    if constexpr (S::mode == Mode::warp_striped_to_blocked) exchange.WarpStripedToBlocked(items, items);
    if constexpr (S::mode == Mode::scatter_to_blocked) exchange.ScatterToBlocked(items, items, ranks.at);
    if constexpr (S::mode == Mode::scatter_to_striped) exchange.ScatterToStriped(items, items, ranks.at);
  }
};

template <class S>
struct Shuffle {
  using T = typename S::T;
  using G = typename S::Group;
  static constexpr bool by_one_item = S::mode == Mode::up || S::mode == Mode::down;
  using Cub = cub::BlockShuffle<conditional_t<by_one_item, T, Items<T, S::items>>, G::x, G::y, G::z>;
  struct alignas(alignof(typename Cub::TempStorage) < 2 ? 2 : alignof(typename Cub::TempStorage)) Storage {
    typename Cub::TempStorage cub;  // Padded to two bytes, since `scratch_bytes` takes one byte to mean no scratch.
  };

  template <class Distance>
  static __forceinline__ void run(Storage& storage, T (&items)[S::items], Distance distance) {
    Cub shuffle(storage.cub);
    auto& all = reinterpret_cast<Items<T, S::items>&>(items);
    if constexpr (S::mode == Mode::up) shuffle.Up(items, items);
    if constexpr (S::mode == Mode::down) shuffle.Down(items, items);
    if constexpr (S::mode == Mode::offset) shuffle.Offset(all, all, ::min(distance, G::threads));
    if constexpr (S::mode == Mode::rotate) shuffle.Rotate(all, all, (distance % G::threads + G::threads) % G::threads);
  }
};

template <class S>
struct RunLengthDecode {
  using T = typename S::T;
  using G = typename S::Group;
  using Cub = cub::BlockRunLengthDecode<T, G::x, S::runs, S::items, unsigned, G::y, G::z>;
  using Storage = typename Cub::TempStorage;

  static __forceinline__ void run(Storage& storage, Items<T, S::runs> values, Items<unsigned, S::runs> lengths,
                                  T (&items)[S::items], int offset, unsigned& total) {
    Cub(storage, values.at, lengths.at, total).RunLengthDecode(items, static_cast<unsigned>(offset));
  }
};

}  // namespace preheat_coop
