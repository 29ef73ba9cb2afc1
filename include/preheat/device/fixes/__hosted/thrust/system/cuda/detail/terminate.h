// An algorithm calls this when the device's heap has no room for its scratch memory. It takes the place of a header
// that brings in the whole of Thrust's CUDA back end, which is host code.
#pragma once

#include <thrust/detail/config.h>

THRUST_NAMESPACE_BEGIN
namespace system {
namespace cuda {
namespace detail {

inline void terminate_with_message(const char* __message) {
  ::printf("%s\n", __message);
  ::__trap();
}

}  // namespace detail
}  // namespace cuda
}  // namespace system
THRUST_NAMESPACE_END
