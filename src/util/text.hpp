#pragma once

#include <string>
#include <string_view>

namespace preheat {

/// Text as any editor may have saved it (UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, or Latin-1;
/// CRLF or lone CR) as UTF-8 with LF. Clean text is returned as it is. `what` names the text in errors.
std::string decode_text(std::string bytes, std::string_view what);

}  // namespace preheat
