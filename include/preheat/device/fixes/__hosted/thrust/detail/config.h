// Every header of Thrust includes this one first. Thrust's CUDA back end is host code that launches kernels, but its
// sequential algorithms are device functions, and they are what a kernel gets under nvcc. This header sets Thrust up
// with those alone.
#pragma once

#include_next <thrust/detail/config.h>

// Thrust counts on the names that a host's library brings in with other headers.
#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <type_traits>

// NVRTC rejects a function that is marked as host-only, even if it is never called.
#undef _CCCL_HOST
#define _CCCL_HOST
#if THRUST_VERSION < 200400
#undef __host__
#define __host__
#endif

// The back end named cpp forwards to the sequential algorithms, so thrust::device runs them too, as it does in a
// kernel under nvcc. THRUST_DEVICE_SYSTEM would do the same, but it also changes the symbols of Thrust's types.
#undef __THRUST_DEVICE_SYSTEM_NAMESPACE
#define __THRUST_DEVICE_SYSTEM_NAMESPACE cpp

namespace std {
template <class _Allocator>
struct allocator_traits;
}  // namespace std

// Recent releases mark each algorithm for profilers, with macros that they define only if there is a host compiler.
#if CCCL_VERSION >= 3001000
#include <cuda/__nvtx/nvtx.h>
#endif

// CUDA 12.9 leaves this class out under NVRTC, but not the overloads that take it.
#if CCCL_VERSION / 1000 == 2008
THRUST_NAMESPACE_BEGIN
namespace detail {
template <class, template <class> class, class...>
struct execute_with_allocator_and_dependencies;
}  // namespace detail
THRUST_NAMESPACE_END
#endif
