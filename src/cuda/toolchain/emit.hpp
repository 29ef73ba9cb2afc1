// The names of the kinds of code, as users type them and as packs store them.
#pragma once

#include <string_view>

#include <preheat/request.hpp>

namespace preheat {

/// Is the inverse of `to_string`. `what` names the setting in errors.
Emit parse_emit(std::string_view text, std::string_view what);

}  // namespace preheat
