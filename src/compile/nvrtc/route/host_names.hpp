// Recognises the headers and names of the host's compiler and libraries, which exist under nvcc but not under NVRTC.
// That is how "this source needs nvcc" is told from "this source has a typo".
#pragma once

#include <string_view>

namespace preheat {

/// Returns whether nvcc would find `#include <name>` among the host's headers. It is meant for names that NVRTC lacks.
bool is_host_header(std::string_view name);

/// Returns whether host code gets this global name from the CUDA runtime or the C library. A C function counts only if
/// it is `called`, since a mistyped variable may well have a name such as `index`.
bool is_host_name(std::string_view name, bool called);

/// Returns whether `std::name` is a common part of the C++ library that only host code has, such as `std::vector`.
bool is_host_std_name(std::string_view name);

/// Returns whether `name` is spelled like a function of the CUDA runtime API, and is not one for device code only.
bool is_host_runtime_function(std::string_view name);

}  // namespace preheat
