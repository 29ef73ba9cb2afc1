#pragma once

#include <map>
#include <string>

#include <preheat/artifact.hpp>

namespace preheat {

/// Gives kernels' parameters the names that their definitions in `request` have. The compiler does not tell
/// those, so they are read from the text, and left empty wherever that is in doubt: a definition in a header on disk,
/// overloads that disagree, a parameter pack, or directives among the parameters.
void find_parameter_names(const Request& request, std::map<std::string, Symbol, std::less<>>& kernels);

}  // namespace preheat
