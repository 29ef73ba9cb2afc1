// The one header that the generated source of every bundle includes, and so the content of their shared PCH.
//
// Each primitive in src/kernels/coop/catalogue.cpp has a class template in this folder. Its parameter `S` is the spec,
// as a struct of types and constants that src/kernels/coop/render.cpp generates. The template has a type `Storage`,
// which is the scratch of one group, and a function `run`. That takes the storage and then the catalogue's arguments in
// order, with `None` for each that the spec leaves out.
#pragma once

#include "arithmetic.cuh"
#include "movement.cuh"
#include "ordering.cuh"

namespace preheat_coop {

/// Returns the scratch that the whole block needs. CUB's storage is one byte when it needs none, which counts as 0
/// here.
template <template <class> class Primitive, class S>
constexpr unsigned long long scratch_bytes() {
  constexpr unsigned long long each = sizeof(typename Primitive<S>::Storage);
  return each == 1 ? 0 : each * S::Group::count;
}

/// Runs a primitive on the calling thread's group, with that group's part of the scratch.
template <template <class> class Primitive, class S, class... Arguments>
__forceinline__ void provide(void* scratch, Arguments&&... arguments) {
  using Group = typename S::Group;
  if (!Group::is_active()) return;
  Primitive<S>::run(static_cast<typename Primitive<S>::Storage*>(scratch)[Group::index()], arguments...);
}

}  // namespace preheat_coop
