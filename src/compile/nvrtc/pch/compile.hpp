#pragma once

#include <optional>

#include "compile/nvrtc/pch/pass.hpp"

namespace preheat {

/// Compiles `unit`, making or using a PCH if it can, and writes in its record what the PCH did. Whichever way it goes,
/// the reply is that of a plain compile. Nothing if another is making the PCH: call again shortly.
std::optional<Reply> compile_unit(const Workshop& shop, Unit& unit, const WaitOptions& wait_options);

}  // namespace preheat
