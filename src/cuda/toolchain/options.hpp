// The one table of nvcc's and NVRTC's options. Whoever needs to know what a flag means asks here, and never searches
// the flag's text: a value may hold anything, as the "-time" in `-L/opt/run-time/lib` shows.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace preheat {

/// What follows an option's name.
enum class Takes : std::uint8_t {
  nothing,
  value,  ///< After "=" or a space, or as the next word.
  list,   ///< Likewise, and nvcc splits it at commas.
};

/// The properties of an option, as bits.
namespace trait {
/// Its value may also follow the short name at once, as in -DNAME.
constexpr unsigned joined = 1U << 0;
/// Its value names a file or a folder.
constexpr unsigned path = 1U << 1;
/// It changes device code, so it must reach the compiler or be refused.
constexpr unsigned changes_code = 1U << 2;
/// NVRTC does not know it. Unless it also changes device code, it matters only to host code or to how nvcc runs.
constexpr unsigned nvcc_only = 1U << 3;
/// nvcc does not know it.
constexpr unsigned nvrtc_only = 1U << 4;
/// A PCH of ours would defeat its purpose.
constexpr unsigned no_pch = 1U << 5;
/// The compiler then writes files, or prints what differs each time, so its result cannot be reused.
constexpr unsigned no_cache = 1U << 6;
/// The code then holds the names of files.
constexpr unsigned line_tables = 1U << 7;
/// It asks for a kind of result that preheat does not make, such as preprocessed text.
constexpr unsigned other_result = 1U << 8;
/// It says which step to stop at, or where to put the result. preheat decides that itself, with either compiler.
constexpr unsigned build_step = 1U << 9;
/// It asks nvcc for a file that preheat will not write, which is worth a warning.
constexpr unsigned unwritten = 1U << 10;
/// It has no effect until the source has been parsed, so requests that differ in it can share a PCH.
constexpr unsigned after_parsing = 1U << 11;
}  // namespace trait

struct OptionSpec {
  std::string_view name;        ///< Its long spelling, by which the code refers to it.
  std::string_view short_name;  ///< Empty if it has none.
  Takes takes = Takes::nothing;
  unsigned traits = 0;
  /// How to tell nvJitLink, if the option bears on a step that LTO puts off until the link. A value is appended.
  std::string_view for_linker{};
};

/// One option of a command line, with its value.
struct Flag {
  const OptionSpec* spec = nullptr;  ///< Null for a word that is no option of either compiler.
  std::string value{};
  std::vector<std::string> words{};  ///< As it was given: one word, or two.

  /// `name` is the long spelling.
  [[nodiscard]] bool is(std::string_view name) const { return spec != nullptr && spec->name == name; }
  /// Whether it has any of these traits.
  [[nodiscard]] bool has(unsigned traits) const { return spec != nullptr && (spec->traits & traits) != 0; }
  /// Whether the command line ended where its value should have come.
  [[nodiscard]] bool lacks_value() const;
  /// Its name as it was given, for messages.
  [[nodiscard]] std::string_view spelling() const;
  /// The items of a list, or else the one value.
  [[nodiscard]] std::vector<std::string> items() const;
};

std::span<const OptionSpec> known_options();

/// Never fails: an unknown word becomes a flag with no `spec`, for the compiler to judge.
std::vector<Flag> parse_flags(std::span<const std::string> words);

/// Removes from a command line each flag that is `unwanted`, with its value.
void erase_flags(std::vector<std::string>& words, const std::function<bool(const Flag&)>& unwanted);

/// The flags that `variable` holds in `environment`, whose entries are NAME=VALUE.
std::vector<Flag> flags_in_variable(std::span<const std::string> environment, std::string_view variable);

/// The first flag with any of these traits; null if there is none.
const Flag* find_flag(std::span<const Flag> flags, unsigned traits);
/// The last flag of this name, since that is the one that counts; null if there is none.
const Flag* find_flag(std::span<const Flag> flags, std::string_view name);

/// Whether nvcc is told to take the flags that it does not know for the host compiler's, as CMake tells it.
bool forwards_unknown_flags(std::span<const Flag> flags);

/// What a command line hands to the host compiler, with -Xcompiler or by forwarding unknown flags. That compiler also
/// preprocesses the device code, so its -D, -I and -funsigned-char count; those come with a `spec`, and the rest with
/// none.
std::vector<Flag> host_compiler_flags(std::span<const Flag> flags);

/// Splits a list as nvcc does.
std::vector<std::string> split_at_commas(std::string_view list);

/// Splits text into words as a shell would, with quotes and backslashes but no expansion.
std::vector<std::string> split_command_line(std::string_view text);

}  // namespace preheat
