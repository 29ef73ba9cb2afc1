// Reads and edits NVRTC's log. preheat splits a compile at its PCH and adds probes to the source, and the user must
// still see exactly what a plain compile of their own source would print.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace preheat {

/// The parts of a log before and after the line in which NVRTC says that it created or used a PCH.
struct SplitLog {
  std::string before;
  std::string after;
};
/// Returns nothing if the log has no such line.
std::optional<SplitLog> split_at_pch_line(std::string_view log);

/// Joins the stored log of a PCH's preamble and the log of a compile that used the PCH, as one compile would print
/// them.
std::string join_logs(std::string_view preamble, std::string_view rest);

/// Removes each diagnostic for which `unwanted` returns true. It then corrects the count of errors, and moves the
/// remark that NVRTC prints after the first warning.
std::string drop_diagnostics(std::string_view log, const std::function<bool(std::string_view)>& unwanted);

/// Returns the first line that reports an error, or an empty view if none does.
std::string_view first_error(std::string_view log);

/// Returns a diagnostic's first line, cut off before any text that the user wrote in a `static_assert`, an #error or
/// the like. Searches for the compiler's phrases use this, so that the user's text cannot match them.
std::string_view without_user_text(std::string_view diagnostic);

/// Returns whether an error reports a failure of the compiler or of a PCH, rather than a mistake in the source.
bool is_compilers_fault(std::string_view error);

/// Returns the name expression that the first error points at, or an empty view if it points elsewhere.
std::string_view blamed_expression(std::string_view log);

/// Is given a macro and the line and file at which the log says it was defined, where an empty file means the current
/// one. Returns the line of the current file to print instead, 0 to print no location (as for a -D), or nothing to
/// leave the message alone.
using MacroLine = std::function<std::optional<int>(std::string_view macro, int line, std::string_view file)>;
/// Corrects the location in each `redefinition of macro "NAME" (declared at line N of FILE)`. A shared PCH remembers
/// where its maker defined a macro, which need not be where this source does.
std::string renumber_macro_lines(std::string_view log, const MacroLine& renumber);

}  // namespace preheat
