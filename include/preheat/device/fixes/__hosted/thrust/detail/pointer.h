// Up to CUDA 13.2, Thrust describes its pointers by specialising std::iterator_traits. Under nvcc libcu++ defers to
// that, and under NVRTC it must be told to. The algorithms keep their scratch memory in such pointers.
#pragma once

#include <thrust/detail/config.h>

#if CCCL_VERSION < 3005000
THRUST_NAMESPACE_BEGIN
template <class, class, class, class>
class pointer;
THRUST_NAMESPACE_END

template <class _Element, class _Tag, class _Reference, class _Derived>
struct cuda::std::iterator_traits<THRUST_NS_QUALIFIER::pointer<_Element, _Tag, _Reference, _Derived>>
    : ::std::iterator_traits<THRUST_NS_QUALIFIER::pointer<_Element, _Tag, _Reference, _Derived>> {};
#endif

#include_next <thrust/detail/pointer.h>
