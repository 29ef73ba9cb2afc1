#include "util/lexer.hpp"

#include <algorithm>
#include <optional>

#include "util/strings.hpp"

namespace preheat {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::size_t word_length(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::find_if_not(text, is_identifier_part) - text.begin());
}

/// Returns the length of the comment that starts `text`: 0 if there is none, and `nowhere` if it never ends.
std::size_t comment_length(std::string_view text) {
  if (text.starts_with("/*")) {
    const std::size_t end = text.find("*/", 2);
    return end == nowhere ? nowhere : end + 2;
  }
  if (!text.starts_with("//")) return 0;
  std::size_t end = text.find('\n');
  while (end != nowhere && (text[end - 1] == '\\' || text.substr(end - 2, 2) == "\\\r")) end = text.find('\n', end + 1);
  return std::min(end, text.size());
}

/// Returns the length of the literal that starts `text`, or `nowhere` if its line ends before `closer`.
std::size_t literal_length(std::string_view text, char closer) {
  for (std::size_t at = 1; at < text.size() && text[at] != '\n'; ++at) {
    if (text[at] == closer) return at + 1;
    if (text[at] == '\\') ++at;
  }
  return nowhere;
}

/// Reads the directive at the offset `at`, and advances `at` past it. Returns nothing if its end is uncertain.
std::optional<std::string> read_directive(std::string_view source, std::size_t& at) {
  std::string text;
  for (++at; at < source.size();) {
    const std::string_view rest = source.substr(at);
    std::size_t length = 1;
    if (rest[0] == '\n') break;
    if (rest.starts_with("\\\n") || rest.starts_with("\\\r\n")) {
      length = rest.find('\n') + 1;
    } else if (const std::size_t comment = comment_length(rest); comment != 0) {
      length = comment;
      text += ' ';
    } else {
      if (rest[0] == '"' && text.ends_with('R')) return std::nullopt;  // A raw string may span lines.
      if (rest[0] == '"' || rest[0] == '\'') length = literal_length(rest, rest[0]);
      if (rest[0] == '<' && trim(text) == "include") length = literal_length(rest, '>');
      text += rest.substr(0, length);
    }
    if (length == nowhere) return std::nullopt;
    at += length;
  }
  at = std::min(at + 1, source.size());
  return text;
}

/// Reads the code from the offset `at` up to the next directive, and advances `at` past it. Returns nothing if the code
/// holds something that could hide a directive or be mistaken for one: a raw string, an unterminated literal, a digit
/// separator, a spliced line or a digraph.
std::optional<std::string> read_code(std::string_view source, std::size_t& at) {
  std::string text;
  for (bool starts_line = false; at < source.size() && (!starts_line || source[at] != '#');) {
    const std::string_view rest = source.substr(at);
    std::size_t length = comment_length(rest);
    if (length != 0) {
      text += ' ';
    } else {
      const bool separates_digits = rest[0] == '\'' && !text.empty() && is_identifier_part(text.back());
      if (rest[0] == '\\' || rest[0] == '#' || rest.starts_with("%:") || separates_digits ||
          (rest[0] == '"' && text.ends_with('R')))
        return std::nullopt;
      length = rest[0] == '"' || rest[0] == '\'' ? literal_length(rest, rest[0]) : 1;
      starts_line = rest[0] == '\n' || (starts_line && trim(rest.substr(0, 1)).empty());
      text += rest.substr(0, length);
    }
    if (length == nowhere) return std::nullopt;
    at += length;
  }
  return text;
}

/// Returns whether `text` has a line end that this lexer would misread: a lone CR, the trigraph for a backslash, a
/// backslash with spaces after it, or a splice between the two characters that open or close a comment.
bool has_unsupported_line_end(std::string_view text) {
  std::string unix_text;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!text.substr(at).starts_with("\r\n")) unix_text += text[at];
  }
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"\r", "\\ \n", "\\\t\n", "\\  \n", "/\\\n*", "/\\\n/", "*\\\n/", "?\?/"},
      [&](std::string_view unsupported) { return contains(unix_text, unsupported); });
}

template <class VisitWord, class VisitPunctuation>
void scan(std::string_view text, const VisitWord& visit_word, const VisitPunctuation& visit_punctuation) {
  while (!text.empty()) {
    std::size_t length = 1;
    if (is_identifier_part(text[0])) {
      length = word_length(text);
      visit_word(text.substr(0, length));
    } else if (text[0] == '/' && comment_length(text) != 0) {
      length = comment_length(text);
    } else if (text[0] == '"' || text.starts_with("'\"'")) {
      if (const std::size_t literal = literal_length(text, text[0]); literal != nowhere) length = literal;
    } else if (text[0] > ' ' && text[0] != '\\') {
      visit_punctuation(text.substr(0, 1));
    }
    text.remove_prefix(std::min(length, text.size()));
  }
}

}  // namespace

std::string_view leading_identifier(std::string_view text) {
  return text.empty() || is_digit(text[0]) ? std::string_view() : text.substr(0, word_length(text));
}

void for_each_token(std::string_view text, const std::function<void(std::string_view)>& visit) {
  scan(text, visit, visit);
}

void for_each_identifier(std::string_view text, const std::function<void(std::string_view)>& visit) {
  const auto visit_word = [&](std::string_view word) {
    if (!is_digit(word[0])) visit(word);
  };
  scan(text, visit_word, [](std::string_view /*mark*/) {});
}

bool has_identifier(std::string_view text, std::string_view name) {
  bool found = false;
  if (contains(text, name)) for_each_identifier(text, [&](std::string_view word) { found |= word == name; });
  return found;
}

std::vector<Directive> leading_directives(std::string_view source) { return directives_and_code(source, 0); }

std::vector<Directive> directives_and_code(std::string_view source, std::size_t code_limit) {
  std::vector<Directive> directives;
  int line = 1;
  std::size_t counted = 0;
  std::size_t checked = 0;
  for (std::size_t at = 0; (at = source.find_first_not_of(" \t\r\n\f\v", at)) != nowhere;) {
    const std::size_t comment = comment_length(source.substr(at));
    const bool is_code = comment == 0 && source[at] != '#';
    if (comment == nowhere || (is_code && at >= code_limit)) break;
    at += comment;
    if (comment != 0) continue;

    const std::size_t begin = at;
    const auto text = is_code ? read_code(source, at) : read_directive(source, at);
    if (!text || has_unsupported_line_end(source.substr(checked, at - checked))) break;
    line += static_cast<int>(std::ranges::count(source.substr(counted, begin - counted), '\n'));
    counted = begin;
    checked = at;
    const std::string_view words = trim(*text);
    const std::string_view keyword = words.substr(0, is_code ? 0 : word_length(words));
    const int last_line = line + static_cast<int>(std::ranges::count(source.substr(begin, at - 1 - begin), '\n'));
    directives.push_back(
        {begin, at, line, last_line, std::string(keyword), std::string(trim(words.substr(keyword.size()))), is_code});
  }
  return directives;
}

}  // namespace preheat
