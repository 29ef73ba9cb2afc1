// Kernels that launch kernels call the device runtime (cudadevrt). `nvcc -rdc=true` links that in for its users, so a
// back end that is asked for a loadable cubin of such a source does the same.
#pragma once

#include <string_view>

#include "cache/artifact/artifact.hpp"
#include "compile/action/services.hpp"
#include "cuda/toolchain/options.hpp"
#include "util/timeline.hpp"

namespace preheat {

/// Tells whether a log of either compiler says that device code launches kernels or calls the device runtime, and so
/// must be compiled as relocatable.
bool needs_device_runtime(std::string_view log);

/// Tells whether compiled code refers to the device runtime.
bool calls_device_runtime(std::string_view code);

/// Links the device runtime into `contents`, if the request asks for a cubin that can be loaded and this is not yet
/// one.
void link_device_runtime(const Request& request, Artifact::Contents& contents, CompileServices& services,
                         Timeline& timeline, const WaitOptions& wait_options);

/// Tells whether a flag is -lcudadevrt, by which a relocatable request asks to have the device runtime linked.
bool names_device_runtime(const Flag& flag);

}  // namespace preheat
