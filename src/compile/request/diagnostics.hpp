// Parses the errors in a compiler's log, and finds the source text that they point at.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <preheat/request.hpp>

namespace preheat {

/// The file name that NVRTC prints for its built-in declarations.
constexpr std::string_view builtin_header = "__nv_nvrtc_builtin_header.h";

/// One error. Its views point into the log, which must outlive it.
struct Diagnostic {
  std::string_view file;  ///< Empty for an error with no location, such as one from the assembler.
  int line = 0;
  std::string_view message;
  std::string_view whole;  ///< The full text, with the quoted source line and the chain of instantiations.

  /// Returns the location as the subject of a sentence: "kernel.cu(12)", or "it" if there is none.
  [[nodiscard]] std::string place() const;
  /// Returns the text in the double quotes that follow `words` in the message, or an empty view if there is none.
  [[nodiscard]] std::string_view quoted_after(std::string_view words) const;
};

/// Returns the errors of a log in order, without its warnings and remarks.
std::vector<Diagnostic> errors_in(std::string_view log);

/// Returns the text of the source or header that an error points at, or an empty string if it cannot be read.
std::string text_at(const Diagnostic& error, const Request& request);
/// Returns one line of `text`, counted from 1, or an empty view if there is no such line.
std::string_view line_of(std::string_view text, int line);

}  // namespace preheat
