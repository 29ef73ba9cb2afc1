#include "util/source_walk.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Tells the prefix of a raw string from a macro that merely ends in R, as in `"%"PRIxPTR"\n"`.
bool is_raw_string_prefix(std::string_view token) {
  return token == "R" || token == "LR" || token == "uR" || token == "UR" || token == "u8R";
}

/// Returns the offset past the raw string whose opening quote is at `quote`, or the size of `text` if it never ends.
std::size_t end_of_raw_string(std::string_view text, std::size_t quote) {
  const std::string_view rest = text.substr(quote + 1);
  const std::string closer = ")" + std::string(rest.substr(0, rest.find('('))) + '"';
  const std::size_t found = text.find(closer, quote);
  return found == nowhere ? text.size() : found + closer.size();
}

/// Returns the offset of the line break that ends the directive whose '#' is at `hash`, or the size of `text`.
std::size_t end_of_directive(std::string_view text, std::size_t hash) {
  std::size_t end = text.find('\n', hash);
  while (end != nowhere && trim(text.substr(hash, end - hash)).ends_with('\\') && text[end - 1] != '\n')
    end = text.find('\n', end + 1);
  return std::min(end, text.size());
}

}  // namespace

void walk_source(std::string_view text, const std::function<void(const DirectiveLine&)>& visit_directive,
                 const std::function<void(std::string_view)>& visit_token) {
  // The tokeniser knows no raw strings, and would take a "/*" in one for the start of a comment. So it is restarted
  // after such a string, and whatever else it reports until then is ignored.
  for (std::size_t restart_at = 0; restart_at != nowhere;) {
    const std::string_view unread = text.substr(std::exchange(restart_at, nowhere));
    std::size_t resume_at = 0;
    for_each_token(unread, [&](std::string_view token) {
      const auto at = static_cast<std::size_t>(token.data() - text.data());
      if (at < resume_at) return;
      if (token.ends_with('R') && is_raw_string_prefix(token) && text.substr(at + token.size()).starts_with('"')) {
        resume_at = end_of_raw_string(text, at + token.size());
        if (contains(text.substr(at, resume_at - at), "/*")) restart_at = std::exchange(resume_at, nowhere);
      } else if (token == "#") {  // Outside a directive, a '#' can only start one.
        resume_at = end_of_directive(text, at);
        const std::string_view words = trim(text.substr(at + 1, resume_at - at - 1));
        const std::string_view keyword = leading_identifier(words);
        visit_directive({keyword, trim(words.substr(keyword.size()))});
      } else if (visit_token) {
        visit_token(token);
      }
    });
  }
}

}  // namespace preheat
