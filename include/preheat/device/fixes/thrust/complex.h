// Thrust's complex type was written with a host compiler in mind. It counts on names that a host library brings in
// with other headers, and marks a few functions as host-only, which NVRTC rejects even if they are never called.
#pragma once

#include <thrust/detail/config.h>

#include <limits>
#include <sstream>

// Unless it sees GCC, this release aligns the type with an attribute that NVRTC ignores, unlike the host's compiler.
#if CCCL_VERSION < 2006000
#undef THRUST_HOST_COMPILER
#undef THRUST_GCC_VERSION
#define THRUST_HOST_COMPILER THRUST_HOST_COMPILER_GCC
#define THRUST_GCC_VERSION 40800
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1866  // The same attribute, on a helper that the complex type does not use.
#endif

#undef _CCCL_HOST
#define _CCCL_HOST
#include_next <thrust/complex.h>
#if !__has_include(<__hosted.h>)  // With that folder, all of Thrust is read without the mark.
#undef _CCCL_HOST
#define _CCCL_HOST __host__
#endif

#if CCCL_VERSION < 2006000
#undef THRUST_HOST_COMPILER
#undef THRUST_GCC_VERSION
#define THRUST_HOST_COMPILER THRUST_HOST_COMPILER_UNKNOWN
#pragma nv_diagnostic pop
#endif
