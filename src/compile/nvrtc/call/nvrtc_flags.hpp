// Translates a request's pass-through flags, which may have been written for nvcc, into flags that NVRTC accepts.
#pragma once

#include <string>
#include <vector>

#include <preheat/request.hpp>

namespace preheat {

/// Returns the flags for the NVRTC of the CUDA `release`, such as 13010 for 13.1. It leaves out include directories,
/// which `search_path` handles, and flags that affect only host code. The caller has made sure that no flag needs nvcc.
std::vector<std::string> nvrtc_flags(const Request& request, int release);

/// Tells whether the flags make every warning an error, while the NVRTC of this release has no option for that. The
/// caller must then fail a compile that has warnings.
bool must_fail_on_warnings(const Options& options, int release);

}  // namespace preheat
