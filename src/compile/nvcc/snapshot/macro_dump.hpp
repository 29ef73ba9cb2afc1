// Reads the state of GCC's preprocessor from the output of -dD, and writes a header that brings another run to that
// state.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "compile/nvcc/steps/preprocessor.hpp"

namespace preheat {

/// Returns lines that show what -dD does not print: the counter, and what `#pragma pop_macro` has done or could do.
std::string probe_for(const std::set<std::string>& pushed_macros);

/// `dump` is what -dD has given for some headers, and `probed` what it has given for the probe after them. Returns
/// nothing if those leave a state that no header could restore.
std::optional<std::string> macros_as_header(std::string_view dump, std::string_view probed, const HeaderFacts& facts);

/// Returns whether `source` defines one of `macros` again with a # or a ## in it. GCC warns if even the spaces around
/// those differ from the earlier definition's, and -dD does not print them as they were.
bool redefines_with_operators(std::string_view source, std::string_view macros);

}  // namespace preheat
