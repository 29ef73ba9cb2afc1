// Iterators say `friend class thrust::iterator_core_access`. NVRTC rejects that, as the class lies in an inline
// namespace of `thrust`. The macro names the class through its own scope, which NVRTC accepts.
#pragma once

#include_next <thrust/iterator/iterator_facade.h>

#define iterator_core_access iterator_core_access::iterator_core_access
