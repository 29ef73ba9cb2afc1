#include "pch/preamble.hpp"

#include <algorithm>
#include <span>

#include <fmt/core.h>

#include "base/fields.hpp"
#include "base/strings.hpp"
#include "model/log.hpp"
#include "model/request.hpp"
#include "model/verbatim.hpp"

namespace preheat {
namespace {

/// Where a late -D seems to be defined: no real line, so that a diagnostic which cites it can be mended.
constexpr int command_line = 2'000'000'000;

/// Internal names hold a module ID, which NVRTC takes from the first external definition. It notices one in a PCH only
/// when it meets some definition after it. This one leaves nothing in the code.
std::string first_definition() { return fmt::format("inline __attribute__((device)) void {}() {{}}", resume_function); }

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

int nesting_change(const Directive& directive) {
  if (is_one_of(directive.keyword, {"if", "ifdef", "ifndef"})) return 1;
  return directive.keyword == "endif" ? -1 : 0;
}

/// How many of the leading directives are the preamble.
std::size_t preamble_length(std::span<const Directive> directives) {
  std::size_t length = 0;
  int depth = 0;
  bool includes = false;
  for (std::size_t i = 0; i < directives.size() && depth >= 0; ++i) {
    const Directive& directive = directives[i];
    const bool known =
        nesting_change(directive) != 0 ||
        is_one_of(directive.keyword, {"include", "define", "undef", "pragma", "elif", "else", "error", "warning"});
    // What these do depends on the source's own name or lines, or ends precompiling.
    const bool tied =
        directive.keyword != "define" && (contains(directive.rest, "__LINE__") || contains(directive.rest, "hdrstop"));
    if (!known || tied || contains(directive.rest, "__BASE_FILE__")) break;
    depth += nesting_change(directive);
    includes = includes || directive.keyword == "include";
    if (depth == 0 && includes) {
      length = i + 1;
      includes = false;
    }
  }
  return length;
}

bool includes_itself(const Request& request) {
  const std::string name = std::filesystem::path(request.name).filename();
  return std::ranges::any_of(split(request.source, '\n'), [&](std::string_view line) {
    return trim(line).starts_with('#') && contains(line, "include") &&
           (contains(line, "__FILE__") || contains(line, '"' + name + '"') || contains(line, '/' + name + '"'));
  });
}

/// Whether it expands a macro, which may lead to __LINE__.
bool may_read_its_line(const Directive& directive) {
  if (directive.keyword == "include") return !leading_identifier(directive.rest).empty();
  if (directive.keyword != "if" && directive.keyword != "elif") return false;
  bool expands = false;
  std::string_view previous;
  for_each_identifier(directive.rest, [&](std::string_view name) {
    expands = expands || (name != "defined" && previous != "defined" && !name.starts_with("__CUDA"));
    previous = name;
  });
  return expands;
}

/// A name with no space after it draws a warning, which must come ahead of the headers' warnings.
bool draws_warning(const Directive& define) {
  const std::string_view rest = std::string_view(define.rest).substr(leading_identifier(define.rest).size());
  return !rest.empty() && !contains(" \t(", rest.substr(0, 1));
}

std::string find_obstacle(const Request& request, std::span<const Directive> leading, std::size_t length,
                          const std::string& other_flags) {
  for (const std::string_view flag : split(other_flags, ' ')) {
    const std::string_view name = flag.substr(0, flag.find('='));
    if (name.starts_with('-') && (contains(name, "pch") || is_timing_flag(name))) {
      return fmt::format("the flag {} rules out a PCH of ours", name);
    }
  }
  if (std::ranges::any_of(leading, [](const Directive& d) { return d.keyword == "pragma" && d.rest == "nv_no_pch"; })) {
    return "the source says #pragma nv_no_pch";
  }
  if (includes_itself(request)) return "the source includes itself";
  if (length != 0) return {};
  if (!contains(request.source, "include")) return "the source includes no headers";
  return "no #include stands ahead of all code and of #line, and outside an #if that holds code";
}

/// Reserved names belong to the compiler, which may look them up by other ways.
bool is_plain_name(std::string_view name) {
  return name.size() <= 200 && is_identifier(name) && name[0] != '_' && name != "defined" &&
         std::ranges::all_of(name, [](char c) { return c > '$'; });
}

/// Whether a -D value surely means the same in a #define, and draws no diagnostic.
bool is_plain_value(std::string_view value) {
  return std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~' && !contains("\\#'`@$", {&c, 1}); }) &&
         std::ranges::count(value, '"') % 2 == 0 && !contains(value, "//") && !contains(value, "/*") &&
         !contains(value, "??") && !contains(value, "__VA_") && !contains(value, "R\"");
}

/// "#ifndef NAME", "#define NAME ...", "#endif": a default for a -D.
bool is_default(std::span<const Directive> next) {
  return next.size() >= 3 && next[0].keyword == "ifndef" && next[1].keyword == "define" && next[2].keyword == "endif" &&
         next[0].rest == leading_identifier(next[1].rest) && !draws_warning(next[1]);
}

int count_lines(std::string_view text) { return static_cast<int>(std::ranges::count(text, '\n')); }

std::string empty_lines(int count) { return std::string(static_cast<std::size_t>(count), '\n'); }

}  // namespace

Preamble::Preamble(const Request& request, const std::string& other_flags)
    : directives_(leading_directives(request.source)),
      defines_(request.options.defines),
      counts_lines_(request.options.debug || request.emit == Emit::ltoir || contains(other_flags, "-G") ||
                    contains(other_flags, "debug") || contains(other_flags, "lto") ||
                    contains(other_flags, "link-time")) {
  const std::size_t length = preamble_length(directives_);
  obstacle_ = find_obstacle(request, directives_, length, other_flags);
  directives_.resize(length);
  if (obstacle_.empty() && is_verbatim(request)) {
    // Both would take changes to the source that show in the result.
    if (counts_lines_) obstacle_ = "a PCH would rename lambdas in debug information and LTO-IR";
    if (request.source.find('\r') < size()) obstacle_ = "the preamble's lines end in carriage returns";
  }
  if (!obstacle_.empty()) return;
  next_line_ = 1 + count_lines(std::string_view(request.source).substr(0, size()));
  find_movable(other_flags);
}

void Preamble::find_movable(const std::string& other_flags) {
  Names fixed;
  const auto fix_all_in = [&](std::string_view text) {
    for_each_identifier(text, [&](auto name) { fixed.emplace(name); });
  };
  for (const std::string_view flag : split(other_flags, ' ')) {
    fix_all_in(flag);
    if (flag.size() > 2) fix_all_in(flag.substr(2));  // As in -UNAME.
  }
  for (const auto& [name, value] : defines_) {
    movable_.emplace(leading_identifier(name));
    if (!is_plain_name(name) || !is_plain_value(value)) fixed.emplace(leading_identifier(name));
  }
  owners_.resize(directives_.size());
  int depth = 0;
  for (std::size_t i = 0; i < directives_.size(); ++i) {
    const Directive& directive = directives_[i];
    const std::string name(leading_identifier(directive.rest));
    if (depth == 0 && is_default(std::span(directives_).subspan(i))) {
      movable_.insert(name);
      std::fill_n(owners_.begin() + static_cast<std::ptrdiff_t>(i), 3, name);
      i += 2;
    } else if (depth == 0 && directive.keyword == "define") {
      if (!movable_.insert(name).second || draws_warning(directive)) fixed.insert(name);
      owners_[i] = name;
    } else {
      depth += nesting_change(directive);
      if (directive.keyword != "include" || !directive.rest.starts_with('<')) fix_all_in(directive.rest);
    }
  }
  std::erase_if(movable_, [&](const std::string& name) { return !is_plain_name(name) || fixed.contains(name); });
}

bool Preamble::looks_beside_source() const {
  return std::ranges::any_of(directives_, [](const Directive& directive) {
    return directive.keyword == "include" ? !directive.rest.starts_with('<')
                                          : contains(directive.rest, "__has_include");
  });
}

bool Preamble::looks_only_below() const {
  return std::ranges::none_of(directives_, [](const Directive& directive) {
    return contains(directive.rest, "..") || contains(directive.rest, "__has_include") ||
           (directive.keyword == "include" && !leading_identifier(directive.rest).empty());
  });
}

Names Preamble::late_macros(const Names& read) const {
  Names late = movable_;
  std::erase_if(late, [&](const std::string& name) { return read.contains(name); });
  return late;
}

std::map<std::string, std::string> Preamble::early_defines(const Names& late) const {
  auto early = defines_;
  std::erase_if(early, [&](const auto& define) { return late.contains(define.first); });
  return early;
}

std::string Preamble::digest(const Names& late) const {
  Fields key;
  for (const auto& [name, value] : early_defines(late)) key.add("-D", name).add("=", value);
  for (std::size_t i = 0; i < directives_.size(); ++i) {
    if (late.contains(owners_[i])) continue;
    key.add("#" + directives_[i].keyword, directives_[i].rest);
    if (counts_lines_ || may_read_its_line(directives_[i]))
      key.add("lines", fmt::format("{} to {}", directives_[i].line, directives_[i].last_line));
  }
  return key.digest();
}

std::pair<std::string, std::string> Preamble::separate(const std::string& source, const Names& late) const {
  std::string kept;
  std::string moved;
  for (const auto& [name, value] : defines_) {
    if (late.contains(name)) moved += fmt::format("#line {}\n#define {} {}\n", command_line, name, value);
  }
  std::size_t copied = 0;
  for (std::size_t i = 0; i < directives_.size(); ++i) {
    if (!late.contains(owners_[i])) continue;
    const Directive& directive = directives_[i];
    const std::string_view lines = std::string_view(source).substr(directive.begin, directive.end - directive.begin);
    kept.append(source, copied, directive.begin - copied).append(empty_lines(count_lines(lines)));
    moved += fmt::format("#line {}\n{}", directive.line, lines);
    copied = directive.end;
  }
  kept.append(source, copied, size() - copied);
  if (!kept.ends_with('\n')) kept += '\n';
  return {kept, moved};
}

std::string Preamble::rewrite(const std::string& source, const Names& late, PchAction action) const {
  if (!obstacle_.empty() || (late.empty() && action == PchAction::none && !counts_lines_)) return source;
  const auto [kept, moved] = separate(source, late);
  std::string added = moved;
  if (action == PchAction::create)
    added.insert(0, fmt::format("#pragma nv_hdrstop\n#include <{}>\n", checkpoint_header));
  if (action == PchAction::use) added.insert(0, fmt::format("#pragma nv_hdrstop\n{}\n", first_definition()));
  if (counts_lines_) {
    // Always as many as if every macro were late; and with a PCH, the compiler counts the preamble's lines twice.
    const int room = 2 + count_lines(separate(source, movable_).second);
    added += empty_lines(room - count_lines(added) + (action == PchAction::use ? 0 : count_lines(kept)));
  }
  return fmt::format("{}{}#line {}\n{}", kept, added, next_line_, std::string_view(source).substr(size()));
}

std::map<std::string, int> Preamble::macro_lines() const {
  std::map<std::string, int> lines;
  for (const Directive& directive : directives_) {
    if (directive.keyword == "define") lines[std::string(leading_identifier(directive.rest))] = directive.line;
  }
  return lines;
}

std::string Preamble::restore_log(const std::string& log, const std::string& maker,
                                  const std::map<std::string, int>& makers_lines) const {
  return renumber_macro_lines(log, [&](std::string_view name, int line, std::string_view file) -> std::optional<int> {
    if (line == command_line) return 0;
    const auto ours = macro_lines();
    const auto there = makers_lines.find(std::string(name));
    const auto here = ours.find(std::string(name));
    if ((!file.empty() && file != maker) || there == makers_lines.end() || there->second != line || here == ours.end())
      return std::nullopt;
    return here->second;
  });
}

}  // namespace preheat
