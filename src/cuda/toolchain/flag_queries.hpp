// Questions about a request's flags that both the caches and the back ends ask.
#pragma once

#include <string>
#include <vector>

#include <preheat/request.hpp>

#include "cuda/toolchain/options.hpp"

namespace preheat {

/// Returns the folders of -isystem flags, and those of the -I flags that are meant for the host compiler.
std::vector<std::string> system_include_dirs(const Options& options);

/// Tells whether the options or their flags put the names of files into the code, as -lineinfo and -G do.
bool has_line_tables(const Request& request);

/// Splits an -Xptxas into the assembler's options, since NVRTC and nvJitLink take those only one at a time.
std::vector<std::string> assembler_options(const Flag& flag);

}  // namespace preheat
