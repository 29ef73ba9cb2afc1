#pragma once

#include <preheat/inspect.hpp>

namespace preheat {

/// Throws if it is damaged. Parameters have only their sizes, and kernels no `name`.
Inspection read_cubin(std::string_view bytes);
/// Whether it has been linked, or was compiled as a whole program, and so can be no input of a link.
bool is_finished_cubin(std::string_view bytes);

/// How the symbols of the device runtime start, through which a kernel launches kernels.
constexpr std::string_view device_runtime_prefix = "__cudaCDP2";

}  // namespace preheat
