#include "compile/request/diagnostics.hpp"

#include <fmt/core.h>

#include "compile/request/log.hpp"
#include "util/file.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Parses "FILE(LINE): error #20: MESSAGE". A line of any other form becomes a message with no location.
Diagnostic parse_error(std::string_view text) {
  for (std::size_t close = text.find("): "); close != nowhere; close = text.find("): ", close + 1)) {
    const std::size_t open = text.rfind('(', close);
    const auto line = open == nowhere ? std::nullopt : parse_unsigned(text.substr(open + 1, close - open - 1));
    const std::size_t colon = text.find(": ", close + 3);
    if (line && colon != nowhere) return {text.substr(0, open), static_cast<int>(*line), text.substr(colon + 2), text};
  }
  return {{}, 0, text, text};
}

}  // namespace

std::string Diagnostic::place() const { return file.empty() ? "it" : fmt::format("{}({})", file, line); }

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

}  // namespace preheat
