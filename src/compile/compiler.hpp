#pragma once

#include <preheat/compiler.hpp>

#include "compile/engine/engine.hpp"

namespace preheat {

/// For the layers that keep more than artifacts in a compiler's stores.
Engine& engine_of(const Compiler& compiler);
Compiler compiler_with_nvrtc(const Settings& settings, const PinnedNvrtc& nvrtc);

}  // namespace preheat
