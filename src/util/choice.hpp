// Enums that users give by name.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat {

/// `loose` ignores case, and space at either end.
enum class Spelling : bool { exact, loose };

/// `names` are in the order of the enumerators. `what` names the setting in errors.
template <class Enum>
Enum parse_choice(std::span<const char* const> names, std::string_view text, std::string_view what, Spelling spelling) {
  const auto found = std::ranges::find(names, spelling == Spelling::loose ? lower_case(trim(text)) : std::string(text));
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  const std::vector<std::string> others(names.begin(), names.end() - 1);
  reject("{} is '{}'; expected {} or {}", what, text, join(others, ", "), names.back());
}

}  // namespace preheat
