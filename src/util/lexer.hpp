// As much of C++'s lexical rules as it takes to find directives and names. Lines end in LF or CR LF.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace preheat {

inline bool is_identifier_part(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return (byte | 0x20U) - 'a' < 26 || static_cast<unsigned>(byte - '0') < 10 || c == '_' || c == '$' || byte >= 0x80;
}

/// Empty if `text` does not start with an identifier.
std::string_view leading_identifier(std::string_view text);
inline bool is_identifier(std::string_view text) { return !text.empty() && leading_identifier(text) == text; }

/// The name in an operand of #include that starts with <name> or "name"; nothing for any other, such as a macro.
inline std::optional<std::string> spelled_header(std::string_view operand) {
  if (!operand.starts_with('<') && !operand.starts_with('"')) return std::nullopt;
  return std::string(operand.substr(1, operand.find_first_of(">\"", 1) - 1));
}

/// Visits each word, number and character of punctuation outside comments and string literals.
void for_each_token(std::string_view text, const std::function<void(std::string_view)>& visit);
/// Visits each identifier outside comments and literals.
void for_each_identifier(std::string_view text, const std::function<void(std::string_view)>& visit);
/// Whether `name` is one of those.
bool has_identifier(std::string_view text, std::string_view name);

struct Directive {
  std::size_t begin = 0;  ///< At its '#'.
  std::size_t end = 0;    ///< Past its last line.
  int line = 0;
  int last_line = 0;
  std::string keyword;   ///< Such as "include".
  std::string rest;      ///< Trimmed, with lines joined and a space for each comment.
  bool is_code = false;  ///< It is no directive, but all the code between two of them, which `rest` holds.
};

/// The directives that come before any code.
std::vector<Directive> leading_directives(std::string_view source);
/// The directives, and the code between them, up to the first code that starts at or after the offset `code_limit`. The
/// list ends early at anything whose extent is not certain.
std::vector<Directive> directives_and_code(std::string_view source, std::size_t code_limit);

}  // namespace preheat
