// Finds the embedded device header that declares a name which a source uses with no #include.
//
// nvcc includes cuda_runtime.h ahead of every source, and with it much of the C and C++ libraries. Including as much
// ahead of every NVRTC compile would be slow, and would break sources that declare those names themselves. So a name is
// looked up here only after NVRTC has reported it as undefined.
#pragma once

#include <string>
#include <string_view>

#include "cuda/toolchain/installation.hpp"

namespace preheat {

/// The embedded header that provides the device side of cuda_runtime.h.
constexpr std::string_view device_runtime_header = "std/__preheat/device_runtime.h";

/// Returns the embedded header that declares `::name`, or an empty string if none does.
std::string header_for_global_name(std::string_view name, const Installation& cuda);
/// Returns the embedded header that declares `std::name`, or an empty string if none does.
std::string header_for_std_name(std::string_view name);

}  // namespace preheat
