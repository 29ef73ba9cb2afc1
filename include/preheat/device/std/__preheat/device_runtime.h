// The device side of <cuda_runtime.h>, which nvcc gives every source and NVRTC gives only with -rdc=true. preheat
// pre-includes this header once a source has failed for want of one of its names. It is no part of a wrapper of
// <cuda_runtime.h>, because sources written for NVRTC include that header and then define these functions themselves.
#pragma once

// This tells the wrapper of <cute/arch/copy_sm90_desc.hpp> that the source was written for nvcc, and so counts on CuTe
// to declare CUtensorMap and CUtensorMap_st.
#define __PREHEAT_DEVICE_RUNTIME

// NVRTC has the types already, such as cudaError_t and cudaStream_t. The macro is the one that <cuda_runtime.h> sets,
// without which the functions' header draws a warning about the use of an internal header.
#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
#include <cuda_device_runtime_api.h>
#undef __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
