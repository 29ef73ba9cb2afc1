#include "compile/nvcc/snapshot/macro_dump.hpp"

#include <algorithm>
#include <unordered_map>

#include <fmt/core.h>

#include "compile/nvcc/steps/stretches.hpp"
#include "util/lexer.hpp"
#include "util/source_walk.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

constexpr std::string_view probe_word = "preheat_probe";

/// The macros that are defined at the end of a run with -dD.
class MacroDump {
 public:
  explicit MacroDump(std::string_view dump) {
    for (const Stretch& stretch : find_stretches(dump)) {
      const bool is_given = stretch.is_from_command_line();
      for (std::size_t at = 0; at < stretch.text.size();) {
        const std::string_view line = stretch.text.substr(at, stretch.text.find('\n', at) - at);
        at += line.size() + 1;
        if (line.starts_with("#define ")) note(line.substr(8), line, stretch.system_flags(), is_given);
        if (line.starts_with("#undef ")) note(line.substr(7), {}, {}, is_given);
      }
    }
  }

  [[nodiscard]] bool is_defined(std::string_view name) const {
    const auto found = macros_.find(name);
    return found != macros_.end() && !found->second.definition.empty();
  }

  /// Defines a macro again that `#pragma pop_macro` has restored, of which -dD prints only an #undef. That is possible
  /// if it has always had the same definition, as PyTorch's _XOPEN_SOURCE has. The dump lacks those of built-in macros.
  void restore(std::string_view name) {
    const auto found = macros_.find(name);
    if (found != macros_.end() && !found->second.has_varied && !name.starts_with("__"))
      found->second.definition = found->second.last_definition;
  }

  /// Returns a header that brings the preprocessor from its command line to that state.
  [[nodiscard]] std::string as_header(std::uint64_t counter) const {
    std::string removals;
    std::map<std::string_view, std::string> by_flags;
    for (const auto& [name, macro] : macros_) {
      if (macro.is_as_given) continue;
      if (macro.may_be_predefined) removals.append("#undef ").append(name).push_back('\n');
      if (macro.definition.empty()) continue;
      std::string& text = by_flags[macro.system_flags];
      if (contains(macro.definition, "pop_macro")) {
        const std::size_t end = macro.definition.find(' ', 8);  // -dD prints parameters with no spaces.
        text.append(macro.definition.substr(0, end)).append(" _Pragma(\"GCC error \\\"\\\"\")\n");
      } else {
        text.append(macro.definition).push_back('\n');
      }
    }
    std::string header = "# 1 \"<macros>\" 3\n" + removals;
    for (const auto& [flags, text] : by_flags) header += fmt::format("# 1 \"<macros>\"{}\n{}", flags, text);
    for (std::uint64_t i = 0; i < counter; ++i) header += "#if __COUNTER__\n#endif\n";
    return header;
  }

 private:
  struct Macro {
    std::string_view definition;  ///< It is empty after an #undef.
    std::string_view last_definition;
    std::string_view system_flags;  ///< Those of the last definition.
    bool has_varied = false;
    /// The command line defines it, or it has had an #undef. That is the only sign of one that -dD does not list.
    bool may_be_predefined = false;
    bool is_as_given = false;
  };

  void note(std::string_view rest, std::string_view definition, std::string_view system_flags, bool is_given) {
    Macro& macro = macros_[rest.substr(0, rest.find_first_of(" ("))];  // GCC prints "π" as "\U000003c0".
    macro.definition = definition;
    macro.may_be_predefined = macro.may_be_predefined || is_given || definition.empty();
    macro.is_as_given = is_given;
    if (definition.empty()) return;
    const bool is_same = definition == macro.last_definition && system_flags.empty() == macro.system_flags.empty();
    macro.has_varied = macro.has_varied || (!macro.last_definition.empty() && !is_same);
    macro.last_definition = definition;
    macro.system_flags = system_flags;
  }

  std::unordered_map<std::string_view, Macro> macros_;
};

}  // namespace

std::string probe_for(const std::set<std::string>& pushed_macros) {
  std::string probe = fmt::format("{} __COUNTER__\n", probe_word);
  for (const std::string& name : pushed_macros) {
    probe += fmt::format(
        "#ifdef {0}\n{1}_defined_{0};\n#endif\n#undef {0}\n#define {0} {1}_unpushed_{0};\n#pragma "
        "pop_macro(\"{0}\")\n{0}\n",
        name, probe_word);
  }
  return probe;
}

std::optional<std::string> macros_as_header(std::string_view dump, std::string_view probed, const HeaderFacts& facts) {
  MacroDump macros(dump);
  std::vector<std::string_view> answers;
  for (const Stretch& stretch : find_stretches(probed)) {
    for (const std::string_view line : split(stretch.text, '\n')) {
      if (!line.starts_with('#')) for_each_token(line, [&](std::string_view token) { answers.push_back(token); });
    }
  }
  const std::optional<std::uint64_t> counter = answers.size() > 1 ? parse_unsigned(answers[1]) : std::nullopt;
  const auto has_answer = [&](std::string_view what, const std::string& name) {
    return std::ranges::count(answers, fmt::format("{}_{}_{}", probe_word, what, name)) != 0;
  };
  for (const std::string& name : facts.pushed_macros) {
    if (has_answer("defined", name)) macros.restore(name);
  }
  if (!counter || !std::ranges::all_of(facts.pushed_macros, [&](const std::string& name) {
        return has_answer("defined", name) == macros.is_defined(name) && has_answer("unpushed", name);
      }))
    return std::nullopt;

  std::string header = macros.as_header(*counter);
  for (const std::string& name : facts.poisoned_names) {
    if (!macros.is_defined(name)) header += fmt::format("#pragma GCC poison {}\n", name);
  }
  return header;
}

bool redefines_with_operators(std::string_view source, std::string_view macros) {
  bool found = false;
  walk_source(source, [&](const DirectiveLine& line) {
    if (line.keyword != "define" || !contains(line.rest, "#")) return;
    const std::string start = fmt::format("\n#define {}", leading_identifier(line.rest));
    found = found || find_in_text(macros, start + '(') != nowhere || find_in_text(macros, start + ' ') != nowhere;
  });
  return found;
}

}  // namespace preheat
