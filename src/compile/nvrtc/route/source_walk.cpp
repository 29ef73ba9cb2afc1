#include "compile/nvrtc/route/source_walk.hpp"

#include <algorithm>

#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {

void walk_source(std::string_view text, const std::function<void(const DirectiveLine&)>& visit_directive,
                 const std::function<void(std::string_view)>& visit_token) {
  std::size_t resume_at = 0;
  for_each_token(text, [&](std::string_view token) {
    const auto at = static_cast<std::size_t>(token.data() - text.data());
    if (at < resume_at) return;
    if (token.ends_with('R') && text.substr(at + token.size()).starts_with('"')) {  // A raw string may span lines.
      const std::string_view rest = text.substr(at + token.size() + 1);
      resume_at = text.find(")" + std::string(rest.substr(0, rest.find('('))) + '"', at);
    } else if (token == "#") {  // Outside a directive, it can only start one.
      resume_at = text.find('\n', at);
      while (resume_at != nowhere && trim(text.substr(at, resume_at - at)).ends_with('\\') &&
             text[resume_at - 1] != '\n')
        resume_at = text.find('\n', resume_at + 1);
      const std::string_view words = trim(text.substr(at + 1, std::min(resume_at, text.size()) - at - 1));
      const std::string_view keyword = leading_identifier(words);
      visit_directive({keyword, trim(words.substr(keyword.size()))});
    } else if (visit_token) {
      visit_token(token);
    }
  });
}

}  // namespace preheat
