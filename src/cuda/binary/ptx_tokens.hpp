// The tokeniser behind the PTX parsers.
#pragma once

#include <algorithm>
#include <string_view>

#include "util/lexer.hpp"

namespace preheat {

/// Splits PTX into words and single punctuation characters, and skips comments and strings. A word includes its dots
/// and percent signs, so "ld.global.u32" and "%r1" are one token each.
class PtxTokens {
 public:
  explicit PtxTokens(std::string_view text) : rest_(text) {}

  /// Returns the next token, or an empty view at the end.
  std::string_view next() {
    for (;;) {
      rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n\f\v")));
      if (!skip("//", "\n") && !skip("/*", "*/") && !skip("\"", "\"")) break;
    }
    const auto is_word = [](char c) { return is_identifier_part(c) || c == '.' || c == '%'; };
    const auto length = static_cast<std::size_t>(std::ranges::find_if_not(rest_, is_word) - rest_.begin());
    const std::string_view token = rest_.substr(0, std::max<std::size_t>(length, 1));
    rest_.remove_prefix(token.size());
    return token;
  }

 private:
  bool skip(std::string_view opening, std::string_view closing) {
    if (!rest_.starts_with(opening)) return false;
    const std::size_t end = rest_.find(closing, opening.size());
    rest_.remove_prefix(end == std::string_view::npos ? rest_.size() : end + closing.size());
    return true;
  }

  std::string_view rest_;
};

}  // namespace preheat
