// Parses an enum from the name that a user gave for it in a flag or a setting.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat {

/// Says how closely a name must match. `loose` ignores case, and white space at either end.
enum class Spelling : bool { exact, loose };

/// Returns the enumerator that `text` names; `names` must be in the order of the enumerators. If none matches, it
/// throws an error that calls the setting `what` and lists the choices.
template <class Enum>
Enum parse_choice(std::span<const char* const> names, std::string_view text, std::string_view what, Spelling spelling) {
  const auto found = std::ranges::find(names, spelling == Spelling::loose ? lower_case(trim(text)) : std::string(text));
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  const std::vector<std::string> others(names.begin(), names.end() - 1);
  reject("{} is '{}'; expected {} or {}", what, text, join(others, ", "), names.back());
}

}  // namespace preheat
