// Under NVRTC, the helpers behind <cuda_awbarrier.h> and <cuda_pipeline.h> declare uint64_t as unsigned long long,
// which conflicts with --long-int64. They are included by quoted names and so cannot be wrapped. This header reads them
// first, with NVRTC's macro hidden, so that they take the type from <stdint.h> as they do under nvcc.
#pragma once

#ifdef __PREHEAT_LONG_INT64
// What the helpers include must still see the macro.
#include <stdint.h>

#include <nv/target>

#undef __CUDACC_RTC__
#include <cuda_pipeline_helpers.h>
#if __CUDA_ARCH__ >= 700
#include <cuda_awbarrier_helpers.h>
#endif
#define __CUDACC_RTC__ 1
#endif
