#include "compile/nvcc/steps/stretches.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>
#include <set>
#include <string>

#include "util/source_walk.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Parses the marker at `offset`. Its text is left empty, and starts after the marker's line.
std::optional<Stretch> parse_marker(std::string_view text, std::size_t offset) {
  const std::size_t end = text.find('\n', offset);
  if (end == nowhere || end < offset + 2 || text[offset] != '#' || text[offset + 1] != ' ') return std::nullopt;
  Stretch stretch{offset, 0, {}, {}, text.substr(end + 1, 0)};
  const auto [after, error] = std::from_chars(&text[offset + 2], &text[end], stretch.line);
  const std::string_view rest(after, &text[end]);
  const std::size_t close = rest.rfind('"');
  if (error != std::errc{} || !rest.starts_with(" \"") || close < 2) return std::nullopt;
  stretch.file = rest.substr(2, close - 2);
  stretch.flags = rest.substr(close + 1);
  return stretch;
}

}  // namespace

bool Stretch::has_code() const {
  return std::ranges::any_of(split(text, '\n'),
                             [](std::string_view line) { return !trim(line).empty() && !line.starts_with("#pragma"); });
}

std::size_t find_in_text(std::string_view text, std::string_view part, std::size_t from) {
  if (from >= text.size()) return nowhere;
  const void* found = ::memmem(&text[from], text.size() - from, part.data(), part.size());
  return found == nullptr ? nowhere : static_cast<std::size_t>(static_cast<const char*>(found) - text.data());
}

std::string_view file_of_marker(std::string_view line) {
  const std::size_t open = line.find('"');
  return open == nowhere ? std::string_view() : line.substr(open + 1, line.rfind('"') - open - 1);
}

bool code_holds_text(std::string_view code, std::string_view text) {
  std::string numbers;
  for (const char c : text)
    numbers.append(numbers.empty() ? "" : ", ") += std::to_string(static_cast<unsigned char>(c));
  return find_in_text(code, text) != nowhere || find_in_text(code, numbers) != nowhere;
}

bool asks_for_file_names(const std::vector<Stretch>& stretches) {
  return std::ranges::any_of(stretches, [](const Stretch& stretch) {
    // The standard libraries only offer it, and ask for no name but that of a header of their own.
    const bool is_standard = stretch.file.ends_with("/source_location") || contains(stretch.file, "/cuda/std/");
    if (is_standard && !stretch.system_flags().empty()) return false;
    // The bare word would not do, since PyTorch's headers have a parameter named source_location.
    return std::ranges::any_of(
        std::array{"__builtin_FILE", "__builtin_source_location", "::source_location", "source_location::"},
        [&](const char* sign) { return find_in_text(stretch.text, sign) != nowhere; });
  });
}

bool names_unread_file(const std::vector<Stretch>& stretches, std::string_view source) {
  std::set<std::string_view> read{source};
  return std::ranges::any_of(stretches, [&](const Stretch& stretch) {
    if (stretch.enters_file()) read.insert(stretch.file);
    return !stretch.is_blank() && !read.contains(stretch.file);
  });
}

std::vector<Stretch> find_stretches(std::string_view preprocessed) {
  std::vector<Stretch> stretches;
  const auto end_last_at = [&](const char* end) {
    if (!stretches.empty()) stretches.back().text = {stretches.back().text.begin(), end};
  };
  std::size_t raw = find_in_text(preprocessed, "R\"");
  std::size_t raw_end = 0;
  for (std::size_t at = 0; at != nowhere; at = preprocessed.find('#', at + 1)) {
    for (; raw < at; raw = find_in_text(preprocessed, "R\"", std::max(raw + 1, raw_end)))
      raw_end = std::max(raw_end, end_if_raw_string(preprocessed, raw + 1));
    if (at < raw_end || (at > 0 && preprocessed[at - 1] != '\n')) continue;
    if (const std::optional<Stretch> stretch = parse_marker(preprocessed, at)) {
      end_last_at(&preprocessed[at]);
      stretches.push_back(*stretch);
    }
    if (stretches.empty()) break;
  }
  end_last_at(preprocessed.data() + preprocessed.size());
  return stretches;
}

}  // namespace preheat
