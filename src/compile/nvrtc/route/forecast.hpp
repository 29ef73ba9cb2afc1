// Predicts from a source's text that it needs nvcc, before any compile.
#pragma once

#include <string>

#include <preheat/request.hpp>

#include "cuda/toolchain/toolchain.hpp"

namespace preheat {

/// Returns the reason why a source needs nvcc, or an empty string unless that is certain.
///
/// NVRTC can take half as long as nvcc before it reaches the first host code and fails. This function finds the
/// commonest signs in a few milliseconds, by reading the source and the user's own headers: a host-only header, a
/// `__host__` function, or a kernel launch outside device code. It evaluates no #if, and ignores whatever stands under
/// one. A missed sign only costs the failed compile, whereas a false one would send to nvcc a source that NVRTC can
/// compile.
///
/// It also reports a source whose kernels all stand under `#ifdef __NVCC__`, of which NVRTC would make an empty module.
std::string predict_nvcc_reason(const Request& request, const Toolchain& toolchain);

}  // namespace preheat
