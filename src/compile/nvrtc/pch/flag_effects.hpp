// What the compiler's flags mean for a PCH. No other file of this folder looks inside a flag.
#pragma once

#include <string>

#include <preheat/request.hpp>

namespace preheat {

struct FlagEffects {
  /// `appended_flags` are those that NVRTC takes from its environment.
  FlagEffects(const Request& request, const std::string& appended_flags);

  std::string rules_out_pch;   ///< The name of a flag that does; empty if there is none.
  bool debug = false;          ///< The result has debug information.
  bool lto = false;            ///< The result is LTO-IR.
  bool line_info = false;      ///< The result says which file and line each instruction came from.
  bool names_headers = false;  ///< A flag names a header or a folder of headers, by a relative path.
};

/// Whether the flag in `word` has no effect until the headers have been parsed. NVRTC takes a PCH that was made with
/// another value of it, so requests that differ only in such flags share one.
bool acts_after_parsing(const std::string& word);

}  // namespace preheat
