// With --long-int64, every header that declares the 64-bit types must agree with glibc.
// clang-format off
#ifdef WITH_LIBRARIES
#include <cute/layout.hpp>
#include <cooperative_groups/memcpy_async.h>
#include <cub/warp/warp_reduce.cuh>
#endif
#include <cuda_pipeline.h>
#include <cuda_awbarrier.h>
#include <cinttypes>
#include <type_traits>
// clang-format on

template <class Wanted, class... Types>
constexpr bool all_are = (std::is_same_v<Wanted, Types> && ...);

static_assert(
    all_are<long, int64_t, std::int64_t, cuda::std::int64_t, int_least64_t, int_fast32_t, intptr_t, intmax_t>);
static_assert(all_are<unsigned long, uint64_t, cuda::std::uint64_t, uintptr_t, uintmax_t, __mbarrier_t>);
static_assert(all_are<long, decltype(INT64_C(1)), decltype(INT64_MIN), decltype(INTPTR_MAX)>);
static_assert(all_are<unsigned long, decltype(UINT64_C(1)), decltype(UINT64_MAX)>);
static_assert(sizeof(PRId64) == sizeof("ld") && sizeof(PRIxPTR) == sizeof("lx"));

__global__ void count(int64_t* out, uint64_t step) { *out += step; }
