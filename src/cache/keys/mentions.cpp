#include "cache/keys/mentions.hpp"

#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"
#include "util/text.hpp"

namespace preheat {

Mentions::Mentions(const Request& request, const std::map<std::string, std::string>* read) {
  add_text(request.source);
  for (const auto& [name, text] : request.headers) {
    if (read == nullptr || read->contains(name)) add_text(text);
    directives_ += name + '\n';
  }
  // The "#" makes a macro's value or a flag count as a directive, since either may supply the path of an #include.
  for (const auto& define : request.options.defines) add_text("#" + define.second);
  for (const std::string& flag : request.options.flags) add_text("#" + flag);
  for (const std::string& kernel : request.kernels) add_identifiers(kernel);
  for (const std::string& fact : request.facts) add_identifiers(fact);
}

void Mentions::add_file(const std::string& path) {
  try {
    add_text(decode_text(read_file(path, limits::source_bytes), path));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is no text, or has changed, which its digest will show
  }
}

void Mentions::add_identifiers(std::string_view text) {
  for_each_identifier(text, [&](std::string_view name) {
    if (name.size() < 6) return;  // None of the names below is shorter than "assert".
    if (name == "__TIME__" || name == "__DATE__" || name == "__TIMESTAMP__") time_macro_ = name;
    file_macro_ = file_macro_ || name == "__FILE__" || name == "__BASE_FILE__" || name == "__builtin_FILE" ||
                  name == "source_location";
    assertion_ = assertion_ || name == "assert" || name.ends_with("ASSERT") || name.ends_with("VERIFY");
  });
}

void Mentions::add_text(std::string_view text) {
  add_identifiers(text);
  bool continued = false;
  for (const std::string_view line : split(text, '\n')) {
    const bool directive = continued || contains(line, "#");
    if (directive && contains(line, "/")) directives_.append(line).append("\n");
    if (const std::string_view words = trim(line);
        words.starts_with('#') && trim(words.substr(1)).starts_with("include ")) {
      computed_include_ = computed_include_ || !leading_identifier(trim(trim(words.substr(1)).substr(7))).empty();
    }
    continued = directive && line.ends_with('\\');
  }
}

bool Mentions::may_include_from(const std::string& folder) const {
  return computed_include_ || folder.size() < 2 ||
         contains_path(folder.substr(folder.rfind('/', folder.size() - 2) + 1));
}

bool Mentions::contains_path(const std::string& folder) const {
  const auto [answer, is_new] = contains_path_cache_.try_emplace(folder);
  if (is_new) answer->second = contains(directives_, folder);
  return answer->second;
}

}  // namespace preheat
