// Finds where a source's preamble ends. A longer preamble saves more of each compile, and a shorter one is shared by
// more sources. So the preamble ends with the unbroken run of directives that holds the heaviest #include. It takes in
// whatever stands ahead of that, as far as a PCH can hold it: an #if that is still open (such as an include guard), a
// #line, or some declarations.
#pragma once

#include <cstdint>
#include <vector>

#include <preheat/request.hpp>

#include "util/lexer.hpp"

namespace preheat {

/// Says what code may stand ahead of an #include in a preamble. Each level allows more than the one before. Such code
/// gets into the PCH as part of a header (see `Preamble`), so it must compile there as in the main file, warnings
/// included.
enum class CodeAhead : std::uint8_t {
  none,          ///< Allows no code, and no #line either, since that needs the same header.
  aliases,       ///< Allows `typedef` and `using`, which leave no trace of their file in the result.
  declarations,  ///< Also allows types, templates and functions.
};

/// Returns the directives and the stretches of code that make up the preamble of the request's source. The list is
/// empty if there is no preamble.
std::vector<Directive> find_preamble(const Request& request, CodeAhead allowed);

/// Returns 1 for #if, #ifdef and #ifndef, -1 for #endif, and otherwise 0.
int nesting_change(const Directive& directive);

/// Tells whether the directive is `#line`, or the line marker that a preprocessor writes: `# 12 "name"`.
bool sets_line(const Directive& directive);

}  // namespace preheat
