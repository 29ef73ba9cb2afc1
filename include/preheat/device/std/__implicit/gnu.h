// GCC's built-in functions, macros and keywords. nvcc takes them over from the host compiler, and NVRTC has none.
// preheat pre-includes this header once a source has failed for want of one of them.
#pragma once

#include <__preheat/bits.h>

#include <cfloat>
#include <climits>
#include <cstddef>

#define __builtin_popcount(__x) ::__preheat::__count_ones(static_cast<unsigned>(__x))
#define __builtin_parity(__x) (__builtin_popcount(__x) & 1)
#define __builtin_ffs(__x) ::__preheat::__lowest_one(static_cast<unsigned>(__x))
#define __builtin_ctz(__x) (__builtin_ffs(__x) - 1)
#define __builtin_clz(__x) (32 - ::__preheat::__highest_one(static_cast<unsigned>(__x)))

#define __builtin_popcountl(__x) ::__preheat::__count_ones(static_cast<unsigned long>(__x))
#define __builtin_parityl(__x) (__builtin_popcountl(__x) & 1)
#define __builtin_ffsl(__x) ::__preheat::__lowest_one(static_cast<unsigned long>(__x))
#define __builtin_ctzl(__x) (__builtin_ffsl(__x) - 1)
#define __builtin_clzl(__x) (64 - ::__preheat::__highest_one(static_cast<unsigned long>(__x)))

#define __builtin_popcountll(__x) ::__preheat::__count_ones(static_cast<unsigned long long>(__x))
#define __builtin_parityll(__x) (__builtin_popcountll(__x) & 1)
#define __builtin_ffsll(__x) ::__preheat::__lowest_one(static_cast<unsigned long long>(__x))
#define __builtin_ctzll(__x) (__builtin_ffsll(__x) - 1)
#define __builtin_clzll(__x) (64 - ::__preheat::__highest_one(static_cast<unsigned long long>(__x)))

#define __builtin_bswap16(__x) ::__preheat::__reverse_bytes<unsigned short>(__x)
#define __builtin_bswap32(__x) ::__preheat::__reverse_bytes<unsigned>(__x)
#define __builtin_bswap64(__x) ::__preheat::__reverse_bytes<unsigned long>(__x)

// CUDA 12's libcu++ has versions of these that are not constant expressions.
#undef __builtin_huge_valf
#undef __builtin_huge_val
#undef __builtin_nanf
#undef __builtin_nan
#define __builtin_inff() __builtin_bit_cast(float, 0x7f800000U)
#define __builtin_inf() __builtin_bit_cast(double, 0x7ff0000000000000ULL)
#define __builtin_huge_valf() __builtin_inff()
#define __builtin_huge_val() __builtin_inf()

// A NaN's payload is given as text, and only the usual empty one is accepted.
#define __builtin_nanf(__payload) __builtin_bit_cast(float, ::__preheat::__no_payload<sizeof(__payload)>::__float_nan)
#define __builtin_nan(__payload) __builtin_bit_cast(double, ::__preheat::__no_payload<sizeof(__payload)>::__double_nan)

namespace __preheat {
template <size_t _TextSize>
struct __no_payload {
  static_assert(_TextSize == 1, "under NVRTC, a built-in NaN cannot have a payload");
  static constexpr unsigned __float_nan = 0x7fc00000U;
  static constexpr unsigned long long __double_nan = 0x7ff8000000000000ULL;
};
}  // namespace __preheat

#define __builtin_memcpy ::memcpy
#define __builtin_memset ::memset
#define __builtin_offsetof offsetof
#define __builtin_trap ::__trap

#define __extension__
#define __asm__ asm
#define __asm asm
#define __volatile__ volatile
#define typeof __typeof__
#define __typeof__(...) typename ::__preheat::__unreferenced<decltype(__VA_ARGS__)>::type

namespace __preheat {
template <class _Tp>
struct __unreferenced {
  using type = _Tp;
};
template <class _Tp>
struct __unreferenced<_Tp&> : __unreferenced<_Tp> {};
template <class _Tp>
struct __unreferenced<_Tp&&> : __unreferenced<_Tp> {};
}  // namespace __preheat

#define __SIZE_TYPE__ unsigned long
#define __PTRDIFF_TYPE__ long
#define __SCHAR_MAX__ SCHAR_MAX
#define __SHRT_MAX__ SHRT_MAX
#define __INT_MAX__ INT_MAX
#define __LONG_MAX__ LONG_MAX
#define __LONG_LONG_MAX__ LLONG_MAX
#define __SIZE_MAX__ ULONG_MAX

// Some releases of libcu++ define these, and then define the standard macros by them.
#ifndef __CHAR_BIT__
#define __CHAR_BIT__ 8
#endif
#ifndef __FLT_MAX__
#define __FLT_EPSILON__ FLT_EPSILON
#define __FLT_MIN__ FLT_MIN
#define __FLT_MAX__ FLT_MAX
#define __DBL_EPSILON__ DBL_EPSILON
#define __DBL_MIN__ DBL_MIN
#define __DBL_MAX__ DBL_MAX
#endif
