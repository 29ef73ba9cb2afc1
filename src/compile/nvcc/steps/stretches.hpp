// Walks preprocessed text by its line markers.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace preheat {

/// A line marker, `# LINE "FILE" FLAGS`, and the text up to the next one.
struct Stretch {
  [[nodiscard]] bool enters_file() const { return flags.starts_with(" 1"); }
  [[nodiscard]] bool leaves_file() const { return flags.starts_with(" 2"); }
  /// Returns the flags that say that the text is a system header's, such as " 3 4", or none.
  [[nodiscard]] std::string_view system_flags() const { return flags.substr(enters_file() || leaves_file() ? 2 : 0); }
  [[nodiscard]] bool is_blank() const { return text.find_first_not_of(" \n") == std::string_view::npos; }
  [[nodiscard]] bool is_from_command_line() const { return file == "<built-in>" || file == "<command-line>"; }
  /// Returns whether it has more than pragmas.
  [[nodiscard]] bool has_code() const;

  std::size_t offset = 0;  ///< Where the marker starts.
  std::uint64_t line = 0;
  std::string_view file;   ///< As it stands between the quotes, with its escapes.
  std::string_view flags;  ///< With their leading space.
  std::string_view text;
};

/// Returns none unless the text starts with a marker. What looks like a marker inside a raw string is not one.
std::vector<Stretch> find_stretches(std::string_view preprocessed);

/// Returns whether the text may ask the compiler for a file's name, by `__builtin_FILE` or `std::source_location`.
/// Unlike `__FILE__`, that leaves no trace in preprocessed text, and what is computed from it may leave none in the
/// code.
bool asks_for_file_names(const std::vector<Stretch>& stretches);

/// Returns whether a #line has put some of the text down to a file that is neither `source` nor a header.
bool names_unread_file(const std::vector<Stretch>& stretches, std::string_view source);

/// Returns the file that a line marker names, as it stands between the quotes, or nothing if it has only a line number.
std::string_view file_of_marker(std::string_view line);

/// Returns whether compiled code holds `text`, either as it is or as the list of numbers by which PTX spells a string.
bool code_holds_text(std::string_view code, std::string_view text);

/// Does what `text.find` does, several times faster on megabytes.
std::size_t find_in_text(std::string_view text, std::string_view part, std::size_t from = 0);

}  // namespace preheat
