// The preamble of every bundle. src/kernels/coop/catalogue.cpp describes each primitive; here is a class template for each.
//
// Its parameter is the spec, as a struct of types and constants. It has a `Storage`, which one group needs, and a
// `run`, which takes that and then the catalogue's arguments in their order, with `None` for those that the spec leaves
// out.
#pragma once

#include "arithmetic.cuh"
#include "movement.cuh"
#include "ordering.cuh"

namespace preheat_coop {

/// CUB gives one byte to what needs none.
template <template <class> class Primitive, class S>
constexpr unsigned long long scratch_bytes() {
  constexpr unsigned long long each = sizeof(typename Primitive<S>::Storage);
  return each == 1 ? 0 : each * S::Group::count;
}

template <template <class> class Primitive, class S, class... Arguments>
__forceinline__ void provide(void* scratch, Arguments&&... arguments) {
  using Group = typename S::Group;
  if (!Group::takes_part()) return;
  Primitive<S>::run(static_cast<typename Primitive<S>::Storage*>(scratch)[Group::index()], arguments...);
}

}  // namespace preheat_coop
