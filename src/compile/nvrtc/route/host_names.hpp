// What belongs to the host's compiler and libraries, and so is there under nvcc alone.
#pragma once

#include <string_view>

namespace preheat {

/// Whether `#include <name>` finds something under nvcc that NVRTC lacks. A misspelt name does not.
bool is_host_header(std::string_view name);

/// Whether an undefined name is one that host code gets from CUDA's runtime or the C library. Functions count only if
/// they are `called`, since a mistyped variable may well have a name such as `index`.
bool is_host_name(std::string_view name, bool called);

/// Likewise for a member of `std`.
bool is_host_std_name(std::string_view name);

/// Whether a function is one of CUDA's runtime that the host can call.
bool is_host_runtime_function(std::string_view name);

}  // namespace preheat
