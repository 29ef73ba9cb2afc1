// The names of the kinds of code and of the back ends, as users type them and as packs store them.
#pragma once

#include <string_view>

#include <preheat/request.hpp>

namespace preheat {

std::string_view to_string(Backend backend);

/// These undo `to_string`. `what` names the setting in the error for any other text.
Emit parse_emit(std::string_view text, std::string_view what);
Backend parse_backend(std::string_view text, std::string_view what);

}  // namespace preheat
