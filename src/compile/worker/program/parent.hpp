// The parent worker, which loads NVRTC or nvJitLink once and forks the workers that use it.
#pragma once

#include "compile/worker/protocol.hpp"
#include "util/channel.hpp"

namespace preheat {

/// Reads a `Setup` from `control` and loads the library that it names. Then forks a worker for each channel that
/// arrives, until `control` closes or a signal ends the process. The parent has only one thread, so forking is safe.
[[noreturn]] void serve_as_parent(const Channel& control);

}  // namespace preheat
