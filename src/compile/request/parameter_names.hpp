// Recovers the names of kernels' parameters, which the compiler's output does not hold, from the source's text.
#pragma once

#include <map>
#include <string>

#include <preheat/artifact.hpp>

namespace preheat {

/// Sets the name of each parameter of `kernels` from the kernel's definition in the source or an in-memory header.
/// Names stay empty wherever there is doubt: for a definition in a header on disk, overloads that disagree, a parameter
/// pack, or directives among the parameters.
void find_parameter_names(const Request& request, std::map<std::string, Symbol, std::less<>>& kernels);

}  // namespace preheat
