// Names of <cmath>, <memory> and <type_traits> that libcu++ lacks in some releases. They stand apart from those headers
// because, after `using namespace std`, they would clash with a source's own. preheat pre-includes this header once a
// source has failed for want of one of them.
#pragma once

#include <cmath>
#include <functional>
#include <memory>
#include <type_traits>

namespace std {

#if __cplusplus >= 201703L
template <class _Tp>
inline constexpr bool is_pod_v = is_pod<_Tp>::value;

template <class>
struct result_of;
template <class _Callable, class... _Arguments>
struct result_of<_Callable(_Arguments...)> : invoke_result<_Callable, _Arguments...> {};
template <class _Call>
using result_of_t = typename result_of<_Call>::type;

template <class _Tp>
__device__ constexpr void destroy_at(_Tp* __object) {
  __object->~_Tp();
}
#endif

#if __cplusplus >= 202002L
template <class _Tp>
struct unwrap_reference : type_identity<_Tp> {};
template <class _Tp>
struct unwrap_reference<reference_wrapper<_Tp>> : type_identity<_Tp&> {};
template <class _Tp>
using unwrap_reference_t = typename unwrap_reference<_Tp>::type;
template <class _Tp>
struct unwrap_ref_decay : unwrap_reference<decay_t<_Tp>> {};
template <class _Tp>
using unwrap_ref_decay_t = typename unwrap_ref_decay<_Tp>::type;

template <class _Tp, class... _Arguments>
__device__ inline _Tp* construct_at(_Tp* __place, _Arguments&&... __arguments) {
  return ::new (static_cast<void*>(__place)) _Tp(static_cast<_Arguments&&>(__arguments)...);
}

template <size_t _Alignment, class _Tp>
__device__ inline _Tp* assume_aligned(_Tp* __pointer) {
  return static_cast<_Tp*>(__builtin_assume_aligned(__pointer, _Alignment));
}

// The standard wants the ends exact and the result monotonic, which `a + t * (b - a)` alone does not give.
template <class _Tp, class _Up, class _Vp, class _Real = ::__preheat::__real2_t<::__preheat::__real2_t<_Tp, _Up>, _Vp>>
__device__ constexpr _Real lerp(_Tp __from, _Up __to, _Vp __fraction) noexcept {
  const _Real __a = __from, __b = __to, __t = __fraction;
  const bool __spans_zero = (__a <= 0 && __b >= 0) || (__a >= 0 && __b <= 0);
  if (__spans_zero) return __t * __b + (1 - __t) * __a;

  const _Real __x = __a + __t * (__b - __a);
  const bool __belongs_above_end = (__t > 1) == (__b > __a);
  const bool __is_on_wrong_side = __belongs_above_end ? __x < __b : __x > __b;
  return __t == 1 || __is_on_wrong_side ? __b : __x;
}
#endif

}  // namespace std
