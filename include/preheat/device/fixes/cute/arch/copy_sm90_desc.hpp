// Under nvcc this header includes <cuda.h>, and cute::TmaDescriptor is CUtensorMap. Under NVRTC it is a struct of
// CuTe's own, so CUtensorMap is unknown, the two do not convert, and kernels that take one get other symbols. A source
// that was written for nvcc gets nvcc's types. Others do not, since they often define CUtensorMap themselves.
#pragma once

#ifdef __PREHEAT_DEVICE_RUNTIME

// What the wrapped header includes comes first, so that the macro below reaches nothing else.
// clang-format off
#include <cutlass/numeric_types.h>
#include <cuda.h>
#include <cute/config.hpp>
#include <cute/arch/util.hpp>
#include <cute/arch/copy_sm90.hpp>
#include <cute/container/alignment.hpp>
#include <cute/container/bit_field.hpp>
#include <cute/container/array.hpp>
#if __has_include(<cute/numeric/numeric_types.hpp>)
#include <cute/numeric/numeric_types.hpp>
#endif
// clang-format on

// CuTe's branch for nvcc cannot be switched on, because it throws. Its branch for NVRTC has the header's only uses of
// alignas, as `using Name = struct alignas(64) {...};`. This ends that alias early and gives the body a spare name.
#define __PREHEAT_SPARE_NAME(__line) __preheat_spare_##__line
#define __PREHEAT_SPARE_STRUCT(__line) struct __PREHEAT_SPARE_NAME(__line)
#define alignas(__bytes) \
  ::CUtensorMap_st;      \
  __PREHEAT_SPARE_STRUCT(__LINE__)
#include_next <cute/arch/copy_sm90_desc.hpp>
#undef alignas
#undef __PREHEAT_SPARE_STRUCT
#undef __PREHEAT_SPARE_NAME

#else
#include_next <cute/arch/copy_sm90_desc.hpp>
#endif
