#pragma once

#include <string>

#include <preheat/request.hpp>

#include "cuda/toolchain/toolchain.hpp"

namespace preheat {

/// Why NVRTC is sure to reject a source that nvcc may take; empty unless that is sure.
///
/// NVRTC can spend half of nvcc's time on a source before it comes to the first sign of host code. This finds the
/// commonest signs in a few milliseconds, by reading the source and the user's own headers: a header of the host's, a
/// `__host__` function, and a kernel launch outside device code. It evaluates no condition, and passes over whatever
/// stands under one.
std::string foreseen_host_code(const Request& request, const Toolchain& toolchain);

}  // namespace preheat
