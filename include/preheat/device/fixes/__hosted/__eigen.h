// What Eigen expects of a host's C++ library. Only its fixed-size types work in device code, but its headers are read
// whole, with their functions for the heap, for random matrices and for printing.
#pragma once

#include <__implicit/glibc.h>

#include <cstdlib>
#include <iterator>
#include <limits>
#include <memory>
#include <tuple>

// This leaves out the few stream operators that are not templates.
#ifndef EIGEN_NO_IO
#define EIGEN_NO_IO
#endif

// Eigen uses pragmas that NVRTC lacks, and marks defaulted members as device functions. It silences these warnings
// itself only for nvcc.
#pragma nv_diag_suppress 161, 20012

// These are declared and never defined: as under nvcc, device code cannot call them.
namespace std {
struct nothrow_t;
int rand();
void* realloc(void*, size_t);
}  // namespace std

// Device code treats long double as double.
namespace std {
template <>
class numeric_limits<long double> : public numeric_limits<double> {};
}  // namespace std
inline double fminl(double __x, double __y) { return fmin(__x, __y); }
inline double fmaxl(double __x, double __y) { return fmax(__x, __y); }

// Eigen keeps the sizes of the processor's caches in a static variable whose constructor asks the processor, and device
// code cannot initialise one at run time. This gives the class a constant constructor with Eigen's default sizes, and
// leaves the original body to another constructor.
#define CacheSizes()                                                              \
  constexpr CacheSizes() : m_l1(16 * 1024), m_l2(512 * 1024), m_l3(512 * 1024) {} \
  explicit CacheSizes(int)

// Eigen::lastp1 is a global that Eigen 3.4 computes at run time as `last + 1`. It needs no storage, so this
// specialisation gives its type a constant constructor, and the macro drops the computation.
#if EIGEN_WORLD_VERSION == 3 && EIGEN_MAJOR_VERSION == 4
namespace Eigen {
namespace internal {
template <int>
class FixedInt;
}  // namespace internal

namespace symbolic {
template <class>
class BaseExpr;
template <class>
class SymbolExpr;
template <class>
class ValueExpr;
template <class, class>
class AddExpr;

template <class _Tag, int _Step>
class AddExpr<SymbolExpr<_Tag>, ValueExpr<internal::FixedInt<_Step>>>
    : public BaseExpr<AddExpr<SymbolExpr<_Tag>, ValueExpr<internal::FixedInt<_Step>>>> {
 public:
  constexpr AddExpr() {}
  constexpr AddExpr(const SymbolExpr<_Tag>&, const ValueExpr<internal::FixedInt<_Step>>&) {}

  template <class _Values>
  auto eval_impl(const _Values& __values) const {
    return SymbolExpr<_Tag>().eval_impl(__values) + _Step;
  }
};
}  // namespace symbolic
}  // namespace Eigen

#define lastp1(...) \
  lastp1 {}
#endif
