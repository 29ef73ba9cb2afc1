// What belongs to the host's compiler and libraries, and so is there under nvcc alone.
#pragma once

#include <string_view>

namespace preheat {

/// Whether `#include <name>` finds something under nvcc that NVRTC lacks. A misspelt name does not.
bool is_host_header(std::string_view name);

/// Whether an undefined name is one that host code gets from CUDA's runtime or the C library.
bool is_host_name(std::string_view name);

}  // namespace preheat
