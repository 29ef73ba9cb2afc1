#pragma once

#include <string>
#include <vector>

#include "cache/keys/header_set.hpp"
#include "compile/nvcc/command.hpp"

namespace preheat {

/// Fills `headers` from the dependency files that a build left in `scratch`. Returns why they cannot be relied on, or
/// nothing. Those files tell only what was read, so every other place that a header might have been found in counts as
/// looked at.
std::string find_dependencies(const Request& request, const NvccTools& tools, const fs::path& scratch,
                              const std::vector<Alias>& aliases, HeaderSet& headers);

}  // namespace preheat
