// Reads the target, the kernels and their resource usage from a cubin, without the driver or cuobjdump.
#pragma once

#include <preheat/inspect.hpp>

namespace preheat {

/// Throws if the cubin is damaged. A cubin records only the sizes of parameters, so their types are left empty, as is
/// each kernel's demangled `name`.
Inspection read_cubin(std::string_view bytes);
/// Returns whether the cubin is executable (ET_EXEC), because it was linked or compiled as a whole program. The linker
/// accepts only relocatable cubins.
bool is_executable_cubin(std::string_view bytes);

/// The prefix of the symbols of the device runtime (libcudadevrt), which kernels call for dynamic parallelism.
constexpr std::string_view device_runtime_prefix = "__cudaCDP2";

}  // namespace preheat
