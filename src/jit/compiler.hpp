#pragma once

#include <preheat/compiler.hpp>

#include "jit/engine.hpp"

namespace preheat {

/// For the layers that keep more than artifacts in a compiler's stores.
Engine& engine_of(const Compiler& compiler);
/// One that uses the NVRTC of this CUDA release, among those that its settings lead to.
Compiler compiler_with_release(const Settings& settings, int release);

}  // namespace preheat
