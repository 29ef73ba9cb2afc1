// Says what the compiler's flags mean for a PCH, so that the rest of this folder need not know any flag by name.
#pragma once

#include <string>

#include <preheat/request.hpp>

namespace preheat {

/// Sums up a request's options and flags, as far as they bear on its preamble and its domain.
struct FlagEffects {
  /// `appended_flags` are those that NVRTC takes from its environment.
  FlagEffects(const Request& request, const std::string& appended_flags);

  std::string flag_against_pch;    ///< Names the first flag that rules out a PCH. It is empty if none does.
  bool debug = false;              ///< True if the result has debug information.
  bool lto = false;                ///< True if the result is LTO-IR.
  bool line_info = false;          ///< True if the result says which file and line each instruction came from.
  bool has_relative_path = false;  ///< True if a flag names a file or a folder, such as a header, by a relative path.
  bool includes_header = false;    ///< True if a flag has a header included ahead of the source.
};

/// Tells whether the flag in `word` has no effect until the source has been parsed. NVRTC accepts a PCH that was made
/// with another value of such a flag, so these flags are left out of the domain.
bool acts_after_parsing(const std::string& word);

}  // namespace preheat
