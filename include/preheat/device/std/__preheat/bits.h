// Bit operations that serve both in constant expressions, which CUDA's intrinsics do not, and at run time.
#pragma once

namespace __preheat {

template <class _Unsigned>
__device__ constexpr _Unsigned __reverse_bytes(_Unsigned __x) {
  _Unsigned __reversed = 0;
  for (size_t __i = 0; __i < sizeof(_Unsigned); ++__i, __x >>= 8) __reversed = (__reversed << 8) | (__x & 0xff);
  return __reversed;
}

__device__ constexpr int __count_ones(unsigned long long __x) {
  if (!__builtin_is_constant_evaluated()) return __popcll(__x);
  int __count = 0;
  for (; __x != 0; __x &= __x - 1) ++__count;
  return __count;
}

// These return the position of a set bit, counted from 1 as by __ffsll, or 0 if no bit is set.
__device__ constexpr int __lowest_one(unsigned long long __x) {
  if (!__builtin_is_constant_evaluated()) return __ffsll(__x);
  return __x == 0 ? 0 : __count_ones(__x ^ (__x - 1));
}

__device__ constexpr int __highest_one(unsigned long long __x) {
  if (!__builtin_is_constant_evaluated()) return 64 - __clzll(__x);
  int __position = 0;
  for (; __x != 0; __x >>= 1) ++__position;
  return __position;
}

}  // namespace __preheat
