// nvcc includes cuda_runtime.h ahead of every source, and with it much of the C and C++ libraries. Including as much
// ahead of every NVRTC compile would be slow, and would break sources that declare those names themselves. So each
// name is looked up only once it has turned out to be undefined.
#pragma once

#include <string>
#include <string_view>

#include "cuda/toolchain/installation.hpp"

namespace preheat {

/// Among our device headers, the one that brings the device side of cuda_runtime.h.
constexpr std::string_view device_runtime_header = "std/__preheat/device_runtime.h";

/// Which of our device headers declares `name`, in the global namespace or in `std`; empty if none does.
std::string header_for_global_name(std::string_view name, const Installation& cuda);
std::string header_for_std_name(std::string_view name);

}  // namespace preheat
