// NVRTC's errors, taken apart, and the places in the source that they point at.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <preheat/request.hpp>

namespace preheat {

/// The name by which NVRTC cites the declarations that it has built in.
constexpr std::string_view builtin_header = "__nv_nvrtc_builtin_header.h";

/// One error. Its views are into the log.
struct Diagnostic {
  std::string_view file;  ///< Empty for an error that has no place, such as the assembler's.
  int line = 0;
  std::string_view message;
  std::string_view whole;  ///< With the source line that it quotes, and the instantiations that led to it.

  /// Such as "kernel.cu(12)".
  [[nodiscard]] std::string place() const;
  /// What stands in the double quotes that follow `words` in the message; empty if `words` is not there.
  [[nodiscard]] std::string_view quoted_after(std::string_view words) const;
};

std::vector<Diagnostic> errors_in(std::string_view log);

/// The text of the file that an error points at; empty if it cannot be read.
std::string text_at(const Diagnostic& error, const Request& request);
/// One line of `text`, counted from 1; empty if there is none.
std::string_view line_of(std::string_view text, int line);

}  // namespace preheat
