#include "compile/request/log.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include <fmt/core.h>

#include "util/strings.hpp"

namespace preheat {
namespace {

/// NVRTC prints this once, after the first warning.
constexpr std::string_view remark =
    "Remark: The warnings can be suppressed with \"-diag-suppress <warning-number>\"\n\n";

/// With --brief-diagnostics, no empty line follows the remark.
constexpr std::string_view brief_remark = remark.substr(0, remark.size() - 1);

std::string without_remark(std::string_view log) {
  std::string text(log);
  if (const std::size_t at = text.find(brief_remark); at != nowhere)
    text.erase(at, contains(log, remark) ? remark.size() : brief_remark.size());
  return text;
}

/// Splits a log into its diagnostics. Each one, with its source lines and context, ends in an empty line.
std::vector<std::string_view> paragraphs(std::string_view log) {
  std::vector<std::string_view> result;
  while (!log.empty()) {
    const std::size_t gap = log.find("\n\n");
    result.push_back(log.substr(0, gap == nowhere ? nowhere : gap + 2));
    log.remove_prefix(result.back().size());
  }
  return result;
}

std::string_view first_line(std::string_view text) { return text.substr(0, text.find('\n')); }

bool reports_error(std::string_view line) {
  if (line.starts_with(' ')) return false;  // An indented line quotes the source.
  const std::size_t error =
      std::min({line.find("error:"), line.find("error #"), line.find("error  "), line.find("fatal  ")});
  return error < std::min(line.find(": warning"), line.find(": remark"));
}

/// Subtracts `dropped` from the N of "N errors detected in the compilation of ...". Any other text is returned
/// unchanged.
std::string recount(std::string_view summary, std::uint64_t dropped) {
  const auto errors = parse_unsigned(summary.substr(0, summary.find(' ')));
  const std::size_t tail = summary.find(" detected in the compilation");
  if (!errors || tail == nowhere || dropped == 0 || *errors < dropped || contains(summary, "catastrophic")) {
    return std::string(summary);
  }
  return fmt::format("{} error{}{}", *errors - dropped, *errors - dropped == 1 ? "" : "s", summary.substr(tail));
}

}  // namespace

std::optional<SplitLog> split_at_pch_line(std::string_view log) {
  for (const std::string_view line : split(log, '\n')) {
    if (!line.starts_with('"')) continue;
    if (!contains(line, "\": creating precompiled header file") && !contains(line, "\": using precompiled header file"))
      continue;
    const auto begin = static_cast<std::size_t>(line.data() - log.data());
    return SplitLog{std::string(log.substr(0, begin)),
                    std::string(log.substr(std::min(log.size(), begin + line.size() + 1)))};
  }
  return std::nullopt;
}

std::string join_logs(std::string_view preamble, std::string_view rest) {
  return std::string(preamble) + (contains(preamble, brief_remark) ? without_remark(rest) : std::string(rest));
}

std::string drop_diagnostics(std::string_view log, const std::function<bool(std::string_view)>& unwanted) {
  std::string kept;
  std::uint64_t dropped_errors = 0;
  bool remark_due = false;  // The warning before the remark was dropped, so the remark follows the next one.
  bool dropped_last = false;
  for (const std::string_view paragraph : paragraphs(log)) {
    if (paragraph == remark && dropped_last) {
      remark_due = true;
      continue;
    }
    dropped_last = unwanted(paragraph);
    if (dropped_last) {
      if (reports_error(first_line(paragraph))) ++dropped_errors;
      continue;
    }
    kept += recount(paragraph, dropped_errors);
    if (remark_due && contains(first_line(paragraph), ": warning #")) {
      kept += remark;
      remark_due = false;
    }
  }
  return kept;
}

std::string_view first_error(std::string_view log) {
  const auto lines = split(log, '\n');
  const auto found = std::ranges::find_if(lines, reports_error);
  return found == lines.end() ? std::string_view() : *found;
}

std::string_view without_user_text(std::string_view diagnostic) {
  const std::string_view line = first_line(diagnostic);
  return line.substr(0, std::min({line.find("static assertion failed"), line.find(" directive:"),
                                  line.find("#pragma message"), line.find("was declared deprecated")}));
}

bool is_compilers_fault(std::string_view error) {
  return std::ranges::any_of(
      std::array{"precompiled header", "nternal error", "Internal Compiler Error", "mapped memory"},
      [&](const char* words) { return contains(without_user_text(error), words); });
}

std::string_view blamed_expression(std::string_view log) {
  constexpr std::string_view pragma = "\n  #pragma nv_mangled_name ";  // NVRTC quotes the line that it generated.
  const std::string_view error = first_error(log);
  const std::string_view rest = error.empty() ? error : log.substr(static_cast<std::size_t>(error.end() - log.begin()));
  return rest.starts_with(pragma) ? first_line(rest.substr(pragma.size())) : std::string_view();
}

std::string renumber_macro_lines(std::string_view log, const MacroLine& renumber) {
  constexpr std::string_view before_name = "redefinition of macro \"";
  constexpr std::string_view before_line = "\" (declared at line ";
  std::string result;
  for (std::size_t at = 0; (at = log.find(before_name)) != nowhere;) {
    result += log.substr(0, at + before_name.size());
    log.remove_prefix(at + before_name.size());
    const std::string_view rest = first_line(log);
    const std::size_t name_end = rest.find(before_line);
    if (name_end == nowhere) continue;
    const std::string_view name = rest.substr(0, name_end);
    std::string_view place = rest.substr(name_end + before_line.size());
    place = place.substr(0, place.size() - 1);
    const std::size_t of = place.find(" of ");
    const auto line = static_cast<int>(parse_unsigned(place.substr(0, of)).value_or(0));
    const std::optional<int> renumbered = renumber(name, line, of == nowhere ? "" : place.substr(of + 4));
    if (!renumbered) continue;
    result += renumbered == 0 ? fmt::format("{}\"", name) : fmt::format("{}{}{})", name, before_line, *renumbered);
    log.remove_prefix(rest.size());
  }
  return result.append(log);
}

}  // namespace preheat
