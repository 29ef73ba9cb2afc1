// Includes the parts of CUB that providers use, with the workarounds that each release needs under NVRTC.
#pragma once

#define CCCL_DISABLE_NVFP8_SUPPORT
#define CCCL_IGNORE_DEPRECATED_API  // CUB 2.8 warns about its own use of deprecated functions.
#include <cub/version.cuh>

// Every compile pays for all that the PCH declares. These releases include the whole of <cuda/ptx> and of libcu++'s
// algorithms for the sake of a few functions, and FP8 without using it. Defining the include guards first, and
// including only what is needed, saves a quarter of the compile time.
#if CUB_VERSION >= 200800 && CUB_VERSION < 300100
#define PREHEAT_SLIM_CUB
#define _CUDA_PTX
#define _CUDA_STD_ALGORITHM
#include <cuda/__ptx/instructions/get_sreg.h>
#include <cuda/std/__algorithm/clamp.h>
#include <cuda/std/__algorithm/max.h>
#include <cuda/std/__algorithm/min.h>
#endif

#include <cuda_bf16.h>
#include <cuda_fp16.h>

// CUB 2 uses `std::is_pointer` without including its header, and its loads compile only if they come before all of
// Thrust.
#if CUB_VERSION < 300000
#include <type_traits>
// Keep this order.
#include <cub/block/block_load.cuh>
#endif

#include <cub/block/block_adjacent_difference.cuh>
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_rank.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_run_length_decode.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_shuffle.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_exchange.cuh>
#include <cub/warp/warp_load.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cub/warp/warp_store.cuh>

// Undefine the guards again, since the user's source may include those headers in full.
#ifdef PREHEAT_SLIM_CUB
#undef _CUDA_PTX
#undef _CUDA_STD_ALGORITHM
#endif
