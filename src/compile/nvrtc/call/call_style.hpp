// The two ways in which preheat calls NVRTC.
#pragma once

#include <cstdint>

namespace preheat {

enum class CallStyle : std::uint8_t {
  /// The call serves a `Request` of preheat's own. It gets our default flags and standard headers, and asks NVRTC about
  /// the kernels' parameters.
  managed,
  /// The call is another program's, which the shim hands on. It gets nothing that would change what NVRTC answers.
  verbatim,
};

}  // namespace preheat
