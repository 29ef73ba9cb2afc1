#include "compile/nvrtc/pch/preamble.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include <fmt/core.h>

#include "compile/nvrtc/pch/extent.hpp"
#include "compile/nvrtc/pch/flag_effects.hpp"
#include "compile/request/log.hpp"
#include "util/fields.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Where a late -D seems to be defined: no real line, so that a diagnostic which cites it can be mended.
constexpr int command_line = 2'000'000'000;

/// Internal names hold a module ID, which NVRTC takes from the first external definition. It notices one in a PCH only
/// when it meets some definition after it. This one leaves nothing in the code.
std::string first_definition() { return fmt::format("inline __attribute__((device)) void {}() {{}}", resume_function); }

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

std::string find_no_pch_reason(const Request& request, CallStyle style, const FlagEffects& flags,
                               std::span<const Directive> preamble) {
  if (!flags.rules_out_pch.empty()) return fmt::format("the flag {} rules out a PCH of ours", flags.rules_out_pch);
  const auto opts_out = [](const Directive& it) { return it.keyword == "pragma" && it.rest == "nv_no_pch"; };
  if (std::ranges::any_of(leading_directives(request.source), opts_out) || std::ranges::any_of(preamble, opts_out))
    return "the source says #pragma nv_no_pch";
  if (!contains(request.source, "include")) return "the source includes no headers";
  if (includes_itself(request)) return "the source includes itself";
  if (preamble.empty()) return "no #include stands ahead of all code that a PCH cannot hold";
  // Evening out the count of lines would change the plain compile, which must be the client's own.
  if (style == CallStyle::verbatim && flags.debug) return "a PCH would rename lambdas in debug information";
  return {};
}

/// Line information would name the header that holds the code. A header that a flag includes may define any macro.
CodeAhead code_allowed(const FlagEffects& flags, bool counts_lines) {
  if (counts_lines) return CodeAhead::none;
  return flags.line_info || flags.names_headers ? CodeAhead::aliases : CodeAhead::declarations;
}

/// A macro that tells, after the PCH, what became of a conditional group that was open at the preamble's end. Groups
/// are numbered from the innermost, so that the names do not depend on whether an include guard was left out.
std::string group_macro(std::string_view state, std::size_t number) {
  return fmt::format("{}_{}_{}", resume_function, state, number);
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

void add_identifiers(Names& names, std::string_view text) {
  for_each_identifier(text, [&](std::string_view name) { names.emplace(name); });
}

int count_lines(std::string_view text) { return static_cast<int>(std::ranges::count(text, '\n')); }

std::string empty_lines(int count) { return std::string(static_cast<std::size_t>(count), '\n'); }

}  // namespace

bool shows_rewrite(const Reply& reply) {
  const auto shows = [](const auto& code) { return contains(code.second, resume_function); };
  return contains(reply.log, resume_function) || contains(reply.code, resume_function) ||
         std::ranges::any_of(reply.other_code, shows);
}

Preamble::Preamble(const Request& request, const std::string& appended_flags, CallStyle style)
    : defines_(request.options.defines) {
  const FlagEffects flags(request, appended_flags);
  // Another program's LTO-IR may name its lambdas otherwise than a plain compile does: the linked code is the same.
  counts_lines_ = flags.debug || (flags.lto && style == CallStyle::managed);
  directives_ = find_preamble(request, code_allowed(flags, counts_lines_));
  no_pch_reason_ = find_no_pch_reason(request, style, flags, directives_);
  if (!no_pch_reason_.empty()) return;
  if (std::ranges::any_of(directives_, [](const Directive& it) { return it.is_code || sets_line(it); })) {
    // A quoted #include looks beside the file that holds it, so this header has to seem to lie beside the source.
    const std::string folder = request.name.substr(0, looks_beside_source() ? request.name.rfind('/') + 1 : 0);
    header_name_ = fmt::format("{}{}.h", folder, resume_function);
    if (folder.find_first_of(">\n") != nowhere)
      no_pch_reason_ = "no #include can spell the name of the source's folder";
  }
  find_open_groups();
  find_movable(join(request.options.flags, " ") + " " + appended_flags);
}

void Preamble::find_open_groups() {
  for (std::size_t i = 0; i < directives_.size(); ++i) {
    const Directive& directive = directives_[i];
    if (nesting_change(directive) > 0) open_groups_.push_back({i, i});
    if (nesting_change(directive) < 0) open_groups_.pop_back();
    if (directive.keyword == "elif" || directive.keyword == "else") open_groups_.back().branch = i;
  }
}

bool Preamble::opens_guard(std::size_t index) const {
  if (counts_lines_ || open_groups_.empty() || open_groups_[0].opener != index || open_groups_[0].branch != index)
    return false;
  const Directive& test = directives_[index];
  const Directive& next = directives_[index + 1];  // At least an #include follows.
  return test.keyword == "ifndef" && next.keyword == "define" && test.rest == leading_identifier(next.rest) &&
         !draws_warning(next) && !defines_.contains(test.rest);
}

void Preamble::find_movable(const std::string& other_flags) {
  Names fixed;
  for (const std::string_view flag : split(other_flags, ' ')) {
    add_identifiers(fixed, flag);
    if (flag.size() > 2) add_identifiers(fixed, flag.substr(2));  // As in -UNAME.
  }
  for (const auto& [name, value] : defines_) {
    movable_.emplace(leading_identifier(name));
    if (!is_plain_name(name) || !is_plain_value(value)) fixed.emplace(leading_identifier(name));
  }
  find_owners(fixed);
  std::erase_if(movable_, [&](const std::string& name) { return !is_plain_name(name) || fixed.contains(name); });
}

void Preamble::find_owners(Names& fixed) {
  owners_.resize(directives_.size());
  std::size_t depth = 0;
  for (std::size_t i = 0; i < directives_.size(); ++i) {
    const Directive& directive = directives_[i];
    const std::string name(leading_identifier(directive.rest));
    // Only the branches that the preamble ends in are entered again after the PCH.
    const bool replayed = depth == 0 || (depth <= open_groups_.size() && i > open_groups_[depth - 1].branch);
    if (replayed && is_default(std::span(directives_).subspan(i))) {
      movable_.insert(name);
      std::fill_n(owners_.begin() + static_cast<std::ptrdiff_t>(i), 3, name);
      i += 2;
    } else if (opens_guard(i)) {
      if (!movable_.insert(name).second) fixed.insert(name);
      guard_ = owners_[i] = owners_[i + 1] = name;
      ++depth;
      ++i;
    } else if (replayed && directive.keyword == "define") {
      if (!movable_.insert(name).second || draws_warning(directive) || name == guard_) fixed.insert(name);
      owners_[i] = name;
    } else {
      depth += static_cast<std::size_t>(nesting_change(directive));
      if (directive.keyword != "include" || !directive.rest.starts_with('<')) add_identifiers(fixed, directive.rest);
    }
  }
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
  if (!header_name_.empty()) key.add("header", header_name_);
  for (const auto& [name, value] : early_defines(late)) key.add("-D", name).add("=", value);
  for (std::size_t i = 0; i < directives_.size(); ++i) {
    if (late.contains(owners_[i]) || sets_line(directives_[i])) continue;
    key.add("#" + directives_[i].keyword, directives_[i].rest);
    if (counts_lines_ || may_read_its_line(directives_[i]))
      key.add("lines", fmt::format("{} to {}", directives_[i].line, directives_[i].last_line));
  }
  return key.digest();
}

std::string Preamble::early_part(std::string_view source, const Names& late) const {
  std::string text;
  std::size_t copied = 0;
  for (std::size_t i = 0; i < directives_.size(); ++i) {
    const Directive& directive = directives_[i];
    if (!late.contains(owners_[i]) && !sets_line(directive)) continue;  // NVRTC makes no PCH after a #line.
    text.append(source.substr(copied, directive.begin - copied));
    text.append(empty_lines(count_lines(source.substr(directive.begin, directive.end - directive.begin))));
    copied = directive.end;
  }
  text.append(source.substr(copied, size() - copied));
  if (!text.ends_with('\n')) text += '\n';

  for (std::size_t number = 0; number < open_groups_.size() - (late.contains(guard_) ? 1 : 0); ++number) {
    const Group& group = open_groups_[open_groups_.size() - 1 - number];
    text += fmt::format("#define {}\n", group_macro("taken", number));
    if (directives_[group.branch].keyword == "elif")
      text += fmt::format("#else\n#define {}\n", group_macro("undecided", number));
    text += "#endif\n";
  }
  return text;
}

std::map<std::size_t, std::string> Preamble::reopenings() const {
  std::map<std::size_t, std::string> lines;
  for (std::size_t number = 0; number < open_groups_.size(); ++number) {
    const auto [opener, branch] = open_groups_[open_groups_.size() - 1 - number];
    const std::string taken = group_macro("taken", number);
    if (branch == opener) {
      lines[opener] = "#ifdef " + taken;
    } else if (directives_[branch].keyword == "else") {
      lines[opener] = "#ifndef " + taken;
      lines[branch] = "#else";
    } else {  // The branches that follow in the source count only if no earlier one was taken.
      lines[opener] = fmt::format("#if !defined({}) && !defined({})", taken, group_macro("undecided", number));
      lines[branch] = fmt::format("#elif defined({})", taken);
    }
  }
  return lines;
}

// A #line would be skipped along with a branch that is not taken, so empty lines keep each directive on its own line.
std::string Preamble::late_part(std::string_view source, const Names& late) const {
  std::string text;
  for (const auto& [name, value] : defines_) {
    if (late.contains(name)) text += fmt::format("#line {}\n#define {} {}\n", command_line, name, value);
  }
  text += "#line 1\n";
  const std::map<std::size_t, std::string> reopened = reopenings();
  int line = 1;
  for (std::size_t i = 0; i < directives_.size(); ++i) {
    const Directive& directive = directives_[i];
    const bool is_copied = late.contains(owners_[i]) || sets_line(directive);
    if (!is_copied && !reopened.contains(i)) continue;
    // A diagnostic quotes the line with its indentation.
    const std::size_t begin = directive.begin == 0 ? 0 : source.find_last_not_of(" \t", directive.begin - 1) + 1;
    const std::string lines =
        is_copied ? std::string(source.substr(begin, directive.end - begin)) : reopened.at(i) + '\n';
    text += empty_lines(directive.line - line) + lines;
    line = directive.line + count_lines(lines);
  }
  return text + empty_lines(1 + count_lines(source.substr(0, size())) - line);
}

Preamble::Rewritten Preamble::rewrite(const std::string& source, const Names& late, PchAction action) const {
  if (!no_pch_reason_.empty() || (late.empty() && action == PchAction::none && !counts_lines_)) return {source};
  Rewritten result{early_part(source, late)};
  std::string& text = result.source;
  if (!header_name_.empty()) result.header = std::exchange(text, fmt::format("#include <{}>\n", header_name_));
  const int early_lines = count_lines(text);
  if (action == PchAction::create) text += fmt::format("#pragma nv_hdrstop\n#include <{}>\n", checkpoint_header);
  if (action == PchAction::use) text += fmt::format("#pragma nv_hdrstop\n{}\n", first_definition());
  const std::string rest = late_part(source, late);
  if (counts_lines_) {
    // Always as many as if every macro were late; and with a PCH, the compiler counts the preamble's lines twice.
    const int room = 2 + count_lines(late_part(source, movable_));
    const int added = count_lines(text) - early_lines + count_lines(rest);
    text += empty_lines(room - added + (action == PchAction::use ? 0 : early_lines));
  }
  text.append(rest).append(source, size());
  return result;
}

std::string Preamble::as_source(const std::string& source) const {
  // The empty declaration keeps the #endif lines out of the preamble, as the source's own code did.
  std::string text = source.substr(0, size()) + (open_groups_.empty() ? "" : ";\n");
  for (std::size_t i = 0; i < open_groups_.size(); ++i) text += "#endif\n";
  return text;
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
