// Reading and editing NVRTC's log, so that the user sees what a plain compile of their own source would print.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace preheat {

/// A log on either side of the line in which NVRTC says that it made or used a PCH.
struct SplitLog {
  std::string before;
  std::string after;
};
std::optional<SplitLog> split_at_pch_line(std::string_view log);

/// The log of a whole compile, from those of its preamble and of the rest.
std::string join_logs(std::string_view preamble, std::string_view rest);

/// Drops each diagnostic whose text `unwanted` picks, and mends the error count and the remark on warnings.
std::string drop_diagnostics(std::string_view log, const std::function<bool(std::string_view)>& unwanted);

/// The first line that reports an error; empty if none does.
std::string_view first_error(std::string_view log);

/// A diagnostic's first line, without any text that it quotes from a `static_assert`, an #error or the like.
std::string_view compilers_words(std::string_view diagnostic);

/// Whether an error tells of trouble in the compiler or with a PCH, and not in the source.
bool is_compilers_fault(std::string_view error);

/// The name expression that the first error points at; empty if it points at none.
std::string_view blamed_expression(std::string_view log);

/// Given a macro, and the line and file (empty for the current one) that it is said to be defined at: the line of the
/// current file to say instead, 0 to say none, as for a -D, or nothing to leave it.
using MacroLine = std::function<std::optional<int>(std::string_view macro, int line, std::string_view file)>;
/// Rewrites each "redefinition of macro "NAME" (declared at line N of FILE)".
std::string renumber_macro_lines(std::string_view log, const MacroLine& renumber);

}  // namespace preheat
