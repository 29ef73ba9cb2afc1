#include "cuda/toolchain/options.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "util/strings.hpp"

namespace preheat {
namespace {

/// The options of GCC and Clang that affect device code.
constexpr auto host_compiler_options = std::to_array<OptionSpec>({
    {"--define-macro", "-D", Takes::value, trait::joined},
    {"--undefine-macro", "-U", Takes::value, trait::joined},
    {"--include-path", "-I", Takes::value, trait::joined | trait::path},
    {"--system-include", "-isystem", Takes::value, trait::joined | trait::path},
    {"--pre-include", "-include", Takes::value, trait::path},
    {"-iquote", "-iquote", Takes::value, trait::joined | trait::path | trait::nvcc_only},
    {"-idirafter", "-idirafter", Takes::value, trait::joined | trait::path | trait::nvcc_only},
    {"-imacros", "", Takes::value, trait::path | trait::nvcc_only},
    {"-funsigned-char", "", Takes::nothing, trait::nvcc_only},
    {"-fsigned-char", "", Takes::nothing, trait::nvcc_only},
    {"-fno-unsigned-char", "", Takes::nothing, trait::nvcc_only},
    {"-fno-signed-char", "", Takes::nothing, trait::nvcc_only},
    {"-fshort-enums", "", Takes::nothing, trait::nvcc_only},
    {"-fshort-wchar", "", Takes::nothing, trait::nvcc_only},
    {"-fpack-struct", "", Takes::nothing, trait::nvcc_only},
});

/// Returns whether `word` is the option's short name followed directly by a value. For -m and -t that value must be a
/// number, so that -march=native is not taken for -m with the value "arch=native".
bool takes_joined(const OptionSpec& spec, std::string_view word) {
  if ((spec.traits & trait::joined) == 0 || !word.starts_with(spec.short_name)) return false;
  const bool numeric = spec.name == "--machine" || spec.name == "--threads";
  return !numeric || parse_unsigned(word.substr(spec.short_name.size())).has_value();
}

std::vector<Flag> parse_with(std::span<const OptionSpec> table, std::span<const std::string> words) {
  std::vector<Flag> flags;
  for (std::size_t at = 0; at < words.size(); ++at) {
    Flag& flag = flags.emplace_back(Flag{.words = {words[at]}});
    const std::string_view word =
        std::string_view(words[at]).substr(std::min(words[at].find_first_not_of(' '), words[at].size()));
    if (!word.starts_with('-')) continue;
    const std::string_view name = word.substr(0, word.find_first_of("= "));
    const auto named = std::ranges::find_if(
        table, [&](const OptionSpec& spec) { return spec.name == name || spec.short_name == name; });
    if (named != table.end()) {
      flag.spec = &*named;
      if (name.size() < word.size()) {
        flag.value = word.substr(name.size() + 1);
      } else if (named->takes != Takes::nothing && at + 1 < words.size()) {
        flag.value = flag.words.emplace_back(words[++at]);
      }
    } else if (const auto joined =
                   std::ranges::find_if(table, [&](const OptionSpec& spec) { return takes_joined(spec, word); });
               joined != table.end()) {
      flag.spec = &*joined;
      flag.value = word.substr(joined->short_name.size());
    }
  }
  return flags;
}

}  // namespace

bool Flag::lacks_value() const {
  return spec != nullptr && spec->takes != Takes::nothing && words.size() == 1 && trim(words[0]) == spelling();
}

std::string_view Flag::spelling() const {
  const std::string_view word = trim(words.front());
  if (spec == nullptr) return word.substr(0, word.find_first_of("= "));
  return word.starts_with(spec->name) ? spec->name : spec->short_name;
}

std::vector<std::string> Flag::items() const {
  return spec != nullptr && spec->takes == Takes::list ? split_at_commas(value) : std::vector{value};
}

std::vector<std::string> split_at_commas(std::string_view list) {
  std::vector<std::string> items;
  for (const std::string_view item : split(list, ',')) {
    if (!items.empty() && items.back().ends_with('\\')) {  // The comma was escaped.
      items.back().back() = ',';
      items.back() += item;
    } else {
      items.emplace_back(item);
    }
  }
  std::erase(items, "");
  return items;
}

std::vector<Flag> parse_flags(std::span<const std::string> words) { return parse_with(known_options(), words); }

void erase_flags(std::vector<std::string>& words, const std::function<bool(const Flag&)>& unwanted) {
  for (const Flag& flag : parse_flags(std::exchange(words, {}))) {
    if (!unwanted(flag)) words.insert(words.end(), flag.words.begin(), flag.words.end());
  }
}

std::vector<Flag> flags_in_variable(std::span<const std::string> environment, std::string_view variable) {
  for (const std::string_view entry : environment) {
    if (entry.starts_with(variable) && entry.substr(variable.size()).starts_with('='))
      return parse_flags(split_command_line(entry.substr(variable.size() + 1)));
  }
  return {};
}

const Flag* find_flag(std::span<const Flag> flags, unsigned traits) {
  const auto found = std::ranges::find_if(flags, [&](const Flag& flag) { return flag.has(traits); });
  return found == flags.end() ? nullptr : &*found;
}

const Flag* find_flag(std::span<const Flag> flags, std::string_view name) {
  const Flag* last = nullptr;
  for (const Flag& flag : flags) {
    if (flag.is(name)) last = &flag;
  }
  return last;
}

bool forwards_unknown_flags(std::span<const Flag> flags) {
  return find_flag(flags, "--forward-unknown-to-host-compiler") != nullptr ||
         find_flag(flags, "--forward-unknown-opts") != nullptr;
}

std::vector<Flag> host_compiler_flags(std::span<const Flag> flags) {
  std::vector<std::string> words;
  for (const Flag& flag : flags) {
    if (flag.spec == nullptr && forwards_unknown_flags(flags)) words.push_back(flag.words.front());
    if (!flag.is("--compiler-options")) continue;
    for (const std::string& item : flag.items()) std::ranges::move(split_command_line(item), std::back_inserter(words));
  }
  std::vector<std::string> unwrapped;
  for (const std::string& word : words) {
    // GCC's -Wp passes a list of flags on to the preprocessor.
    const auto items =
        word.starts_with("-Wp,") ? split(std::string_view(word).substr(4), ',') : std::vector<std::string_view>{word};
    unwrapped.insert(unwrapped.end(), items.begin(), items.end());
  }
  return parse_with(host_compiler_options, unwrapped);
}

std::vector<std::string> split_command_line(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = '\0';
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (quote == '\0' && std::isspace(static_cast<unsigned char>(c)) != 0) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (c == '\\' && quote != '\'' && at + 1 < text.size()) {
      words.back() += text[++at];
    } else if (c == quote) {
      quote = '\0';
    } else if (quote == '\0' && (c == '"' || c == '\'')) {
      quote = c;
    } else {
      words.back() += c;
    }
  }
  return words;
}

}  // namespace preheat
