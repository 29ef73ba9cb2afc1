// A partial C++ lexer: just enough to find preprocessor directives and identifiers. Lines end in LF or CR LF.
//
// The PCH code splits a source at the places that `directives_and_code` reports, so a wrong answer there could change
// what is compiled. It therefore stops at any construct that it does not fully understand.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace preheat {

/// Returns whether `c` can occur in an identifier. Every byte of a non-ASCII UTF-8 character can.
inline bool is_identifier_part(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return (byte | 0x20U) - 'a' < 26 || static_cast<unsigned>(byte - '0') < 10 || c == '_' || c == '$' || byte >= 0x80;
}

/// Returns the identifier that `text` starts with, or an empty view if there is none.
std::string_view leading_identifier(std::string_view text);
inline bool is_identifier(std::string_view text) { return !text.empty() && leading_identifier(text) == text; }

/// Returns the name from an #include's operand of the form <name> or "name". Returns nothing for any other operand,
/// such as a macro.
inline std::optional<std::string> literal_header_name(std::string_view operand) {
  if (!operand.starts_with('<') && !operand.starts_with('"')) return std::nullopt;
  return std::string(operand.substr(1, operand.find_first_of(">\"", 1) - 1));
}

/// Visits each word, number and character of punctuation outside comments and string literals.
void for_each_token(std::string_view text, const std::function<void(std::string_view)>& visit);
/// Visits each identifier outside comments and literals.
void for_each_identifier(std::string_view text, const std::function<void(std::string_view)>& visit);
/// Returns whether `name` occurs as an identifier outside comments and literals.
bool has_identifier(std::string_view text, std::string_view name);

/// A preprocessor directive, or the stretch of code between two directives.
struct Directive {
  std::size_t begin = 0;  ///< The offset of its '#'.
  std::size_t end = 0;    ///< The offset just past its last line.
  int line = 0;
  int last_line = 0;
  std::string keyword;   ///< The directive's name, such as "include".
  std::string rest;      ///< What follows the keyword, trimmed, with lines spliced and a space for each comment.
  bool is_code = false;  ///< True if this is a stretch of code. Then `rest` holds all of it.
};

/// Returns the directives that come before any code.
std::vector<Directive> leading_directives(std::string_view source);
/// Returns the directives and the code between them, up to the first code that starts at or after the offset
/// `code_limit`. The list ends early at any construct whose extent this lexer cannot be sure of.
std::vector<Directive> directives_and_code(std::string_view source, std::size_t code_limit);

}  // namespace preheat
