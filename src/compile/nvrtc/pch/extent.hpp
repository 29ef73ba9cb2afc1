// Where a source's preamble ends. A longer one saves more of each compile, and a shorter one is shared by more sources.
// So it ends with the run of directives that holds the heaviest #include, and takes in what stands ahead of that only
// if it must: an #if that is still open, such as an include guard, a #line, or some declarations.
#pragma once

#include <cstdint>
#include <vector>

#include <preheat/request.hpp>

#include "util/lexer.hpp"

namespace preheat {

/// What code may stand in a preamble. It gets into the PCH as part of a header (see `Preamble`), so it must compile the
/// same there as in the main file, warnings included.
enum class CodeAhead : std::uint8_t {
  none,          ///< Nor may #line, which needs that header too.
  aliases,       ///< `typedef` and `using`, which leave no trace of their file in the result.
  declarations,  ///< Also types, templates and functions.
};

/// The directives and the code of the preamble; none if there is no preamble. The source of `request` is searched.
std::vector<Directive> find_preamble(const Request& request, CodeAhead allowed);

/// 1 for a directive that opens a conditional group, -1 for #endif, and otherwise 0.
int nesting_change(const Directive& directive);

/// Whether it is `#line`, or the line marker that a preprocessor writes: `# 12 "name"`.
bool sets_line(const Directive& directive);

}  // namespace preheat
