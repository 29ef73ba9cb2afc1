// Up to CUDA 13.2, libcu++ finds an iterator's traits by asking whether it can be copied, and this iterator's
// constructor asks for its traits. Depending on which is asked first, the iterator is left with no system. Giving the
// traits outright breaks the circle.
#pragma once

#include_next <thrust/iterator/counting_iterator.h>

#if CCCL_VERSION < 3005000
template <class _Count, class _System, class _Traversal, class _Difference>
struct cuda::std::iterator_traits<THRUST_NS_QUALIFIER::counting_iterator<_Count, _System, _Traversal, _Difference>> {
  using __iterator = THRUST_NS_QUALIFIER::counting_iterator<_Count, _System, _Traversal, _Difference>;
  using iterator_category = typename __iterator::iterator_category;
  using value_type = typename __iterator::value_type;
  using difference_type = typename __iterator::difference_type;
  using pointer = typename __iterator::pointer;
  using reference = typename __iterator::reference;
};
#endif
