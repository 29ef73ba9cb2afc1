// Parses the command lines of nvcc and NVRTC against one table of their options (option_table.cpp).
//
// Code that needs to know what a flag means asks for its traits here, and never searches the flag's text. An option has
// several spellings, and its value may hold anything: `-L/opt/run-time/lib` contains "-time".
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace preheat {

/// Says what follows an option's name.
enum class Takes : std::uint8_t {
  nothing,
  value,  ///< One value follows, after "=" or a space, or as the next word.
  list,   ///< One value follows in the same way, and nvcc splits it at commas.
};

/// The properties that an option can have, as bits of `OptionSpec::traits`.
namespace trait {
/// The value may also follow the short name directly, as in -DNAME.
constexpr unsigned joined = 1U << 0;
/// The value names a file or a directory.
constexpr unsigned path = 1U << 1;
/// The option changes device code, so it must either reach the compiler or be refused.
constexpr unsigned changes_code = 1U << 2;
/// NVRTC does not know the option. Unless it also changes device code, it affects only host code or how nvcc runs.
constexpr unsigned nvcc_only = 1U << 3;
/// nvcc does not know the option.
constexpr unsigned nvrtc_only = 1U << 4;
/// The option times the compile or controls NVRTC's own PCH, so a PCH of ours would defeat its purpose.
constexpr unsigned no_pch = 1U << 5;
/// The option makes the compiler write files, or print something different each time, so the result cannot be cached.
constexpr unsigned no_cache = 1U << 6;
/// The option puts the names of source files into the code.
constexpr unsigned line_tables = 1U << 7;
/// The option asks for a kind of result that preheat does not make, such as preprocessed text.
constexpr unsigned unsupported_output = 1U << 8;
/// The option says which step to stop at, or where to put the result. preheat decides both itself, with either
/// compiler.
constexpr unsigned build_step = 1U << 9;
/// The option asks nvcc for a file that preheat will not write, which deserves a warning.
constexpr unsigned ignored_output = 1U << 10;
/// The option has no effect until the source has been parsed, so requests that differ in it can share a PCH.
constexpr unsigned after_parsing = 1U << 11;
}  // namespace trait

/// One row of the table of options.
struct OptionSpec {
  std::string_view name;        ///< This is the long spelling, by which our code refers to the option.
  std::string_view short_name;  ///< This is empty if the option has no short spelling.
  Takes takes = Takes::nothing;
  unsigned traits = 0;
  /// The spelling for nvJitLink, if the option affects a step that LTO defers until the link. The option's value is
  /// appended to it.
  std::string_view for_linker{};
};

/// One option of a command line, with its value.
struct Flag {
  const OptionSpec* spec = nullptr;  ///< This is null for a word that neither compiler knows as an option.
  std::string value{};
  std::vector<std::string> words{};  ///< These are the one or two words in which it was given.

  /// Returns whether this is the option with the long spelling `name`, however it was spelled.
  [[nodiscard]] bool is(std::string_view name) const { return spec != nullptr && spec->name == name; }
  /// Returns whether the option has any of these traits.
  [[nodiscard]] bool has(unsigned traits) const { return spec != nullptr && (spec->traits & traits) != 0; }
  /// Returns whether the command line ended where the option's value should have come.
  [[nodiscard]] bool lacks_value() const;
  /// Returns the option's name as the user spelled it, for messages.
  [[nodiscard]] std::string_view spelling() const;
  /// Returns the items of a list, or else the single value.
  [[nodiscard]] std::vector<std::string> items() const;
};

std::span<const OptionSpec> known_options();

/// Parses a command line, and never fails. An unknown word becomes a flag with no `spec`, for the compiler to judge.
std::vector<Flag> parse_flags(std::span<const std::string> words);

/// Removes from a command line each flag that is `unwanted`, with its value.
void erase_flags(std::vector<std::string>& words, const std::function<bool(const Flag&)>& unwanted);

/// Parses the flags in an environment variable. The entries of `environment` have the form NAME=VALUE.
std::vector<Flag> flags_in_variable(std::span<const std::string> environment, std::string_view variable);

/// Returns the first flag with any of these traits, or null if there is none.
const Flag* find_flag(std::span<const Flag> flags, unsigned traits);
/// Returns the last flag with this long name, which is the one that takes effect, or null if there is none.
const Flag* find_flag(std::span<const Flag> flags, std::string_view name);

/// Returns whether nvcc is told to pass the flags that it does not know to the host compiler, as CMake tells it to.
bool forwards_unknown_flags(std::span<const Flag> flags);

/// Returns the flags that nvcc would pass to the host compiler, through -Xcompiler or by forwarding unknown ones. That
/// compiler also preprocesses the device code, so flags such as -D, -I and -funsigned-char matter. Those have a `spec`,
/// and the rest have none.
std::vector<Flag> host_compiler_flags(std::span<const Flag> flags);

/// Splits a list as nvcc does: a backslash escapes a comma, and empty items are dropped.
std::vector<std::string> split_at_commas(std::string_view list);

/// Splits text into words as a shell would, with quotes and backslashes but no expansion.
std::vector<std::string> split_command_line(std::string_view text);

}  // namespace preheat
