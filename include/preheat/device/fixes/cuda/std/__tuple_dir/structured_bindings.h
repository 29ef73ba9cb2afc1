// Recent CuTe includes this private header if __has_include finds it. Recent libcu++ has none, so beside a project's
// own copy of that, CuTe would get the toolkit's older header, which does not fit. <cuda/std/tuple> is CuTe's own
// choice when it finds none.
#pragma once

#include <cuda/std/version>

#if CCCL_VERSION >= 2005000 && CCCL_VERSION < 3005000
#include_next <cuda/std/__tuple_dir/structured_bindings.h>
#else
#include <cuda/std/tuple>
#endif
