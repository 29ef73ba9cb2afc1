#pragma once

#include <string>
#include <vector>

#include <preheat/request.hpp>

namespace preheat {

/// nvJitLink's flags for a normalised request. The optimiser and the assembler run in the link, so each of the
/// compiler's flags that steers them is given again, in the linker's spelling.
std::vector<std::string> linker_flags(const Options& options, bool lto);

}  // namespace preheat
