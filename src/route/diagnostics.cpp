#include "route/diagnostics.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/file.hpp"
#include "base/strings.hpp"
#include "model/lexer.hpp"
#include "model/log.hpp"

namespace preheat {
namespace {

/// Takes "FILE(LINE): error #20: MESSAGE", or a line of any other form as a message alone.
Diagnostic parse_error(std::string_view text) {
  for (std::size_t close = text.find("): "); close != nowhere; close = text.find("): ", close + 1)) {
    const std::size_t open = text.rfind('(', close);
    const auto line = open == nowhere ? std::nullopt : parse_unsigned(text.substr(open + 1, close - open - 1));
    const std::size_t colon = text.find(": ", close + 3);
    if (line && colon != nowhere) return {text.substr(0, open), static_cast<int>(*line), text.substr(colon + 2), text};
  }
  return {{}, 0, text, text};
}

bool marks_device_code(std::string_view token) {
  const bool is_macro = std::ranges::none_of(token, [](char c) { return c >= 'a' && c <= 'z'; });
  return token == "__global__" || token == "__device__" || token == "__launch_bounds__" ||
         (is_macro && (contains(token, "DEVICE") || contains(token, "GLOBAL") || token.ends_with("KERNEL")));
}

}  // namespace

std::string Diagnostic::place() const { return fmt::format("{}({})", file, line); }

std::string_view Diagnostic::quoted_after(std::string_view words) const {
  const std::size_t at = message.find(fmt::format("{}\"", words));
  const std::string_view rest = at == nowhere ? "" : message.substr(at + words.size() + 1);
  return rest.substr(0, rest.find('"'));
}

std::vector<Diagnostic> errors_in(std::string_view log) {
  std::vector<Diagnostic> errors;
  bool in_error = false;
  for (const std::string_view line : split(log, '\n')) {
    if (!first_error(line).empty()) {
      errors.push_back(parse_error(line));
      in_error = true;
    } else if (in_error && line.starts_with(' ')) {
      errors.back().whole = {errors.back().whole.begin(), line.end()};
    } else {
      in_error = in_error && line.starts_with("Note ");
    }
  }
  return errors;
}

std::string text_at(const Diagnostic& error, const Request& request) {
  const auto is_named = [&](const fs::path& name) {
    return (request.directory / name).lexically_normal() == (request.directory / error.file).lexically_normal();
  };
  if (is_named(request.name)) return request.source;
  for (const auto& [name, text] : request.headers) {
    if (is_named(name)) return text;
  }
  const fs::path path = request.directory / error.file;
  return is_file(path) ? read_file_or_empty(path) : "";
}

std::string_view line_of(std::string_view text, int line) {
  const std::vector<std::string_view> lines = split(text, '\n');
  return line >= 1 && line <= std::ssize(lines) ? lines[static_cast<std::size_t>(line) - 1] : "";
}

bool is_in_device_function(std::string_view text, int line) {
  std::string earlier;  // The code ahead of the line, without directives.
  bool in_directive = false;
  const std::vector<std::string_view> lines = split(text, '\n');
  for (const std::string_view each : std::span(lines).first(std::min<std::size_t>(std::max(line, 1) - 1, lines.size()))) {
    const bool is_directive = in_directive || trim(each).starts_with('#');
    if (!is_directive) earlier.append(each).append("\n");
    in_directive = is_directive && each.ends_with('\\');
  }

  std::vector<bool> scopes{false};  // For each open brace, whether it is in a device function.
  bool marked = false;              // Whether the declaration that is being read is.
  const auto visit = [&](std::string_view token) {
    if (token == "{") scopes.push_back(scopes.back() || marked);
    if (token == "}" && scopes.size() > 1) scopes.pop_back();
    marked = token != "{" && token != "}" && token != ";" && (marked || marks_device_code(token));
  };
  for_each_token(earlier, visit);
  bool found = scopes.back();
  for_each_token(line_of(text, line), [&](std::string_view token) {
    visit(token);
    found = found || marked;
  });
  return found;
}

}  // namespace preheat
