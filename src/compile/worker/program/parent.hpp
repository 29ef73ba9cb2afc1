#pragma once

#include "compile/worker/protocol.hpp"
#include "util/channel.hpp"

namespace preheat {

/// Loads NVRTC, then forks and supervises workers until `control` closes. It has one thread, so forking is safe.
[[noreturn]] void serve_as_parent(const Channel& control);

}  // namespace preheat
