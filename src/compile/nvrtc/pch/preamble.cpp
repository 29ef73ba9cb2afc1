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

/// A late -D becomes a #define on this line. No real source is so long, so `restore_log` can recognise a diagnostic
/// that cites it.
constexpr int late_define_line = 2'000'000'000;

/// Returns the definition that follows a PCH. Internal symbols' names hold a module ID, which NVRTC takes from the
/// first external definition. It notices such a definition in a PCH only when it meets some definition after the PCH.
/// This one serves that purpose, and leaves nothing in the code.
std::string resume_definition() {
  return fmt::format("inline __attribute__((device)) void {}() {{}}", resume_function);
}

bool includes_itself(const Request& request) {
  const std::string name = std::filesystem::path(request.name).filename();
  return std::ranges::any_of(split(request.source, '\n'), [&](std::string_view line) {
    return trim(line).starts_with('#') && contains(line, "include") &&
           (contains(line, "__FILE__") || contains(line, '"' + name + '"') || contains(line, '/' + name + '"'));
  });
}

/// Tells whether the directive may expand a macro, which could lead to __LINE__.
bool may_depend_on_its_line(const Directive& directive) {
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

/// Tells whether a #define has no space after the macro's name. That draws a warning, which must come ahead of the
/// headers' warnings, so such a macro cannot move.
bool lacks_space_after_name(const Directive& define) {
  const std::string_view rest = std::string_view(define.rest).substr(leading_identifier(define.rest).size());
  return !rest.empty() && !contains(" \t(", rest.substr(0, 1));
}

std::string find_no_pch_reason(const Request& request, CallStyle style, const FlagEffects& flags,
                               std::span<const Directive> preamble) {
  if (!flags.flag_against_pch.empty())
    return fmt::format("the flag {} rules out a PCH of ours", flags.flag_against_pch);
  const auto opts_out = [](const Directive& it) { return it.keyword == "pragma" && it.rest == "nv_no_pch"; };
  if (std::ranges::any_of(leading_directives(request.source), opts_out) || std::ranges::any_of(preamble, opts_out))
    return "the source says #pragma nv_no_pch";
  if (!contains(request.source, "include")) return "the source includes no headers";
  if (includes_itself(request)) return "the source includes itself";
  if (preamble.empty()) return "no #include stands ahead of all code that a PCH cannot hold";
  // The padding that `counts_lines_` calls for changes the plain compile too, and another program must get exactly what
  // its own call of NVRTC would give.
  if (style == CallStyle::verbatim && flags.debug) return "a PCH would rename lambdas in debug information";
  return {};
}

/// Returns what code the preamble may hold. With line information, the result would name our header as the file of a
/// function. A header that a flag includes may define any macro, which `find_preamble` cannot see.
CodeAhead code_allowed(const FlagEffects& flags, bool counts_lines) {
  if (counts_lines) return CodeAhead::none;
  return flags.line_info || flags.includes_header || flags.has_relative_path ? CodeAhead::aliases
                                                                             : CodeAhead::declarations;
}

/// Returns the name of a macro that tells the late part what became of an open conditional in the early part. The state
/// is "taken" if the preamble's branch was taken, and "undecided" if no branch so far was. Conditionals are numbered
/// from the innermost, so that the names do not depend on whether an include guard was left out.
std::string conditional_state_macro(std::string_view state, std::size_t number) {
  return fmt::format("{}_{}_{}", resume_function, state, number);
}

/// Tells whether a macro of this name may move. Reserved names may not, since the compiler may look them up in ways
/// that the name table does not show. The length is limited because a read macro's name becomes a file's name.
bool is_movable_name(std::string_view name) {
  return name.size() <= 200 && is_identifier(name) && name[0] != '_' && name != "defined" &&
         std::ranges::all_of(name, [](char c) { return c > '$'; });
}

/// Tells whether a -D value is sure to mean the same in a #define, and to draw no diagnostic there.
bool is_movable_value(std::string_view value) {
  return std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~' && !contains("\\#'`@$", {&c, 1}); }) &&
         std::ranges::count(value, '"') % 2 == 0 && !contains(value, "//") && !contains(value, "/*") &&
         !contains(value, "??") && !contains(value, "__VA_") && !contains(value, "R\"");
}

/// Tells whether `next` starts with "#ifndef NAME", "#define NAME ..." and "#endif", which give a -D its default.
bool is_ifndef_default(std::span<const Directive> next) {
  return next.size() >= 3 && next[0].keyword == "ifndef" && next[1].keyword == "define" && next[2].keyword == "endif" &&
         next[0].rest == leading_identifier(next[1].rest) && !lacks_space_after_name(next[1]);
}

void add_identifiers(MacroSet& names, std::string_view text) {
  for_each_identifier(text, [&](std::string_view name) { names.emplace(name); });
}

int count_lines(std::string_view text) { return static_cast<int>(std::ranges::count(text, '\n')); }

std::string empty_lines(int count) { return std::string(static_cast<std::size_t>(count), '\n'); }

}  // namespace

bool mentions_rewrite(const Reply& reply) {
  const auto shows = [](const auto& code) { return contains(code.second, resume_function); };
  return contains(reply.log, resume_function) || contains(reply.code, resume_function) ||
         std::ranges::any_of(reply.other_code, shows);
}

Preamble::Preamble(const Request& request, const std::string& appended_flags, CallStyle style)
    : defines_(request.options.defines) {
  const FlagEffects flags(request, appended_flags);
  // Another program's LTO-IR is not padded. Its lambdas may get other names than in a plain compile, but the linked
  // code is the same.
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
  find_open_conditionals();
  find_movable_macros(join(request.options.flags, " ") + " " + appended_flags);
}

void Preamble::find_open_conditionals() {
  for (std::size_t i = 0; i < directives_.size(); ++i) {
    const Directive& directive = directives_[i];
    if (nesting_change(directive) > 0) open_conditionals_.push_back({i, i});
    if (nesting_change(directive) < 0) open_conditionals_.pop_back();
    if (directive.keyword == "elif" || directive.keyword == "else") open_conditionals_.back().branch = i;
  }
}

bool Preamble::opens_guard(std::size_t index) const {
  if (counts_lines_ || open_conditionals_.empty() || open_conditionals_[0].opener != index ||
      open_conditionals_[0].branch != index)
    return false;
  const Directive& test = directives_[index];
  const Directive& next = directives_[index + 1];  // At least an #include follows.
  return test.keyword == "ifndef" && next.keyword == "define" && test.rest == leading_identifier(next.rest) &&
         !lacks_space_after_name(next) && !defines_.contains(test.rest);
}

void Preamble::find_movable_macros(const std::string& other_flags) {
  MacroSet immovable;
  for (const std::string_view flag : split(other_flags, ' ')) {
    add_identifiers(immovable, flag);
    if (flag.size() > 2) add_identifiers(immovable, flag.substr(2));  // This finds the name in a flag such as -UNAME.
  }
  for (const auto& [name, value] : defines_) {
    movable_.emplace(leading_identifier(name));
    if (!is_movable_name(name) || !is_movable_value(value)) immovable.emplace(leading_identifier(name));
  }
  assign_directives_to_macros(immovable);
  std::erase_if(movable_, [&](const std::string& name) { return !is_movable_name(name) || immovable.contains(name); });
}

void Preamble::assign_directives_to_macros(MacroSet& immovable) {
  moves_with_.resize(directives_.size());
  std::size_t depth = 0;
  for (std::size_t i = 0; i < directives_.size(); ++i) {
    const Directive& directive = directives_[i];
    const std::string name(leading_identifier(directive.rest));
    // A definition can move only if the late part passes through its place: outside all conditionals, or directly in a
    // branch in which the preamble ends.
    const bool replayed =
        depth == 0 || (depth <= open_conditionals_.size() && i > open_conditionals_[depth - 1].branch);
    if (replayed && is_ifndef_default(std::span(directives_).subspan(i))) {
      movable_.insert(name);
      std::fill_n(moves_with_.begin() + static_cast<std::ptrdiff_t>(i), 3, name);
      i += 2;
    } else if (opens_guard(i)) {
      if (!movable_.insert(name).second) immovable.insert(name);
      guard_ = moves_with_[i] = moves_with_[i + 1] = name;
      ++depth;
      ++i;
    } else if (replayed && directive.keyword == "define") {
      if (!movable_.insert(name).second || lacks_space_after_name(directive) || name == guard_) immovable.insert(name);
      moves_with_[i] = name;
    } else {
      depth += static_cast<std::size_t>(nesting_change(directive));
      if (directive.keyword != "include" || !directive.rest.starts_with('<'))
        add_identifiers(immovable, directive.rest);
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

MacroSet Preamble::late_macros(const MacroSet& read) const {
  MacroSet late = movable_;
  std::erase_if(late, [&](const std::string& name) { return read.contains(name); });
  return late;
}

std::map<std::string, std::string> Preamble::early_defines(const MacroSet& late) const {
  auto early = defines_;
  std::erase_if(early, [&](const auto& define) { return late.contains(define.first); });
  return early;
}

std::string Preamble::digest(const MacroSet& late) const {
  Fields key;
  if (!header_name_.empty()) key.add("header", header_name_);
  for (const auto& [name, value] : early_defines(late)) key.add("-D", name).add("=", value);
  for (std::size_t i = 0; i < directives_.size(); ++i) {
    if (late.contains(moves_with_[i]) || sets_line(directives_[i])) continue;
    key.add("#" + directives_[i].keyword, directives_[i].rest);
    if (counts_lines_ || may_depend_on_its_line(directives_[i]))
      key.add("lines", fmt::format("{} to {}", directives_[i].line, directives_[i].last_line));
  }
  return key.digest();
}

std::string Preamble::early_part(std::string_view source, const MacroSet& late) const {
  std::string text;
  std::size_t copied = 0;
  for (std::size_t i = 0; i < directives_.size(); ++i) {
    const Directive& directive = directives_[i];
    if (!late.contains(moves_with_[i]) && !sets_line(directive)) continue;  // NVRTC makes no PCH after a #line.
    text.append(source.substr(copied, directive.begin - copied));
    text.append(empty_lines(count_lines(source.substr(directive.begin, directive.end - directive.begin))));
    copied = directive.end;
  }
  text.append(source.substr(copied, size() - copied));
  if (!text.ends_with('\n')) text += '\n';

  for (std::size_t number = 0; number < open_conditionals_.size() - (late.contains(guard_) ? 1 : 0); ++number) {
    const OpenConditional& conditional = open_conditionals_[open_conditionals_.size() - 1 - number];
    text += fmt::format("#define {}\n", conditional_state_macro("taken", number));
    if (directives_[conditional.branch].keyword == "elif")
      text += fmt::format("#else\n#define {}\n", conditional_state_macro("undecided", number));
    text += "#endif\n";
  }
  return text;
}

std::map<std::size_t, std::string> Preamble::reopening_directives() const {
  std::map<std::size_t, std::string> lines;
  for (std::size_t number = 0; number < open_conditionals_.size(); ++number) {
    const auto [opener, branch] = open_conditionals_[open_conditionals_.size() - 1 - number];
    const std::string taken = conditional_state_macro("taken", number);
    if (branch == opener) {
      lines[opener] = "#ifdef " + taken;
    } else if (directives_[branch].keyword == "else") {
      lines[opener] = "#ifndef " + taken;
      lines[branch] = "#else";
    } else {  // The branches that follow in the source count only if no earlier one was taken.
      lines[opener] =
          fmt::format("#if !defined({}) && !defined({})", taken, conditional_state_macro("undecided", number));
      lines[branch] = fmt::format("#elif defined({})", taken);
    }
  }
  return lines;
}

// Blank lines keep each directive at its original line number. A #line before each would not do, since it would be
// skipped along with a branch that is not taken.
std::string Preamble::late_part(std::string_view source, const MacroSet& late) const {
  std::string text;
  for (const auto& [name, value] : defines_) {
    if (late.contains(name)) text += fmt::format("#line {}\n#define {} {}\n", late_define_line, name, value);
  }
  text += "#line 1\n";
  const std::map<std::size_t, std::string> reopened = reopening_directives();
  int line = 1;
  for (std::size_t i = 0; i < directives_.size(); ++i) {
    const Directive& directive = directives_[i];
    const bool is_copied = late.contains(moves_with_[i]) || sets_line(directive);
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

Preamble::Rewritten Preamble::rewrite(const std::string& source, const MacroSet& late, PchAction action) const {
  if (!no_pch_reason_.empty() || (late.empty() && action == PchAction::none && !counts_lines_)) return {source};
  Rewritten result{early_part(source, late)};
  std::string& text = result.source;
  if (!header_name_.empty()) result.header = std::exchange(text, fmt::format("#include <{}>\n", header_name_));
  const int early_lines = count_lines(text);
  if (action == PchAction::create) text += fmt::format("#pragma nv_hdrstop\n#include <{}>\n", checkpoint_header);
  if (action == PchAction::use) text += fmt::format("#pragma nv_hdrstop\n{}\n", resume_definition());
  const std::string rest = late_part(source, late);
  if (counts_lines_) {
    // Pad to the number of lines that there would be if every movable macro were late, whatever the action. With a PCH
    // the compiler counts the early part's lines twice, so the other actions get that many more.
    const int room = 2 + count_lines(late_part(source, movable_));
    const int added = count_lines(text) - early_lines + count_lines(rest);
    text += empty_lines(room - added + (action == PchAction::use ? 0 : early_lines));
  }
  text.append(rest).append(source, size());
  return result;
}

std::string Preamble::standalone_source(const std::string& source) const {
  // The empty declaration keeps the #endif lines out of the preamble, as the source's own code did.
  std::string text = source.substr(0, size()) + (open_conditionals_.empty() ? "" : ";\n");
  for (std::size_t i = 0; i < open_conditionals_.size(); ++i) text += "#endif\n";
  return text;
}

std::map<std::string, int> Preamble::macro_lines() const {
  std::map<std::string, int> lines;
  for (const Directive& directive : directives_) {
    if (directive.keyword == "define") lines[std::string(leading_identifier(directive.rest))] = directive.line;
  }
  return lines;
}

std::string Preamble::restore_log(const std::string& log, const std::string& creator_name,
                                  const std::map<std::string, int>& creator_macro_lines) const {
  return renumber_macro_lines(log, [&](std::string_view name, int line, std::string_view file) -> std::optional<int> {
    if (line == late_define_line) return 0;
    const auto ours = macro_lines();
    const auto in_creator = creator_macro_lines.find(std::string(name));
    const auto in_this_source = ours.find(std::string(name));
    if ((!file.empty() && file != creator_name) || in_creator == creator_macro_lines.end() ||
        in_creator->second != line || in_this_source == ours.end())
      return std::nullopt;
    return in_this_source->second;
  });
}

}  // namespace preheat
