// CUTLASS declares these names as enumerators, which fails once <cmath> or its twin has made them macros. It then
// defines the macros again, with the same values.
#pragma once

// In CUTLASS 4.8, this header's own includes lead to code that needs the macros and uint32_t before it has made them.
// So a source that begins with <cutlass/bfloat16.h> compiles only if they are read first.
#ifndef FP_NAN
#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4
#endif
// clang-format off
#include <cuda/std/cstdint>
#include <cutlass/platform/platform.h>
// clang-format on

#undef FP_NAN
#undef FP_INFINITE
#undef FP_ZERO
#undef FP_SUBNORMAL
#undef FP_NORMAL

#include_next <cutlass/floating_point_nvrtc.h>
