// Translates a request's options into nvJitLink's.
#pragma once

#include <string>
#include <vector>

#include <preheat/request.hpp>

namespace preheat {

/// Returns nvJitLink's flags for a normalised request. The optimiser and the assembler run during the link, so each
/// compiler flag that steers them is repeated in the linker's spelling. `Options::link_flags` come last and override
/// those.
std::vector<std::string> linker_flags(const Options& options, bool lto);

}  // namespace preheat
