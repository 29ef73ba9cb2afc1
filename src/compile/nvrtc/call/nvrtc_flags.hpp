// A request's pass-through flags, which may have been written for nvcc, in NVRTC's terms.
#pragma once

#include <string>
#include <vector>

#include <preheat/request.hpp>

namespace preheat {

/// The flags to give NVRTC of this CUDA release, but for those that name include directories. Flags that bear only on
/// host code are left out. The caller has made sure that none needs nvcc.
std::vector<std::string> nvrtc_flags(const Request& request, int release);

/// Whether the flags make every warning an error, and NVRTC of this release cannot be told so.
bool must_fail_on_warnings(const Options& options, int release);

}  // namespace preheat
