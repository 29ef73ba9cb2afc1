#include "compile/nvcc/snapshot/preamble_snapshot.hpp"

#include <algorithm>
#include <unordered_map>

#include <fmt/core.h>

#include "compile/nvcc/steps/protocol.hpp"
#include "compile/nvcc/steps/stretches.hpp"
#include "util/config.hpp"
#include "util/fields.hpp"
#include "util/lexer.hpp"
#include "util/source_walk.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Returns the size of the directives that `source` starts with, up to the last #include, or 0 if another comes later.
std::size_t size_of_preamble(std::string_view source) {
  std::size_t size = 0;
  int depth = 0;
  bool has_new_include = false;
  for (const Directive& directive : leading_directives(source)) {
    if (directive.keyword.starts_with("if")) ++depth;
    if (directive.keyword == "endif") --depth;
    has_new_include = has_new_include || directive.keyword == "include";
    if (depth == 0 && std::exchange(has_new_include, false)) size = directive.end;
  }
  for (const std::string_view line : split(source.substr(size), '\n')) {
    if (trim(line).starts_with('#') && contains(line, "include")) return 0;
  }
  // The preprocessed text is cut by the numbers of its lines, which a #line would change.
  bool sets_lines = false;
  walk_source(source, [&](const DirectiveLine& line) {
    sets_lines = sets_lines || line.keyword == "line" || (line.keyword.empty() && !line.rest.empty());
  });
  return size != 0 && source[size - 1] == '\n' && !contains(source, "\r") && !sets_lines ? size : 0;
}

/// Returns whether a flag makes the preprocessor do more than turn a source into tokens.
bool rules_out_preamble_snapshot(const std::string& word) {
  constexpr std::array prefixes{"-M", "-d", "-g3", "-ggdb3", "-C", "-P", "-H", "-Wp,", "-Xpreprocessor"};
  return contains(word, "unused-macros") ||
         std::ranges::any_of(prefixes, [&](const char* prefix) { return word.starts_with(prefix); });
}

bool is_from_command_line(const Stretch& stretch) {
  return stretch.file == "<built-in>" || stretch.file == "<command-line>";
}

/// Preprocessed text, cut ahead of the first token that comes from the source at or after some line.
struct CutText {
  CutText(std::string_view text, std::uint64_t first_line) : head(text) {
    int depth = 0;
    for (const Stretch& stretch : find_stretches(text)) {
      depth += static_cast<int>(stretch.enters_file()) - static_cast<int>(stretch.leaves_file());
      if (depth != 0 || stretch.is_blank() || is_from_command_line(stretch)) continue;
      std::uint64_t line = stretch.line;
      for (const std::string_view tokens : split(stretch.text, '\n')) {
        if (line++ < first_line || trim(tokens).empty()) continue;
        head = {text.begin(), tokens.begin()};
        tail =
            fmt::format("# {} \"{}\"{}\n{}", line - 1, stretch.file, stretch.system_flags(), text.substr(head.size()));
        return;
      }
    }
  }

  std::string_view head;
  std::string tail;  ///< It starts with a line marker, unless it is empty.
};

/// The macros that are defined at the end of a run with -dD.
class MacroDump {
 public:
  explicit MacroDump(std::string_view dump) {
    for (const Stretch& stretch : find_stretches(dump)) {
      const bool is_given = is_from_command_line(stretch);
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

/// Returns whether `source` defines one of `macros` again with a # or a ## in it. GCC warns if even the spaces around
/// those differ from the earlier definition's, and -dD does not print them as they were.
bool redefines_with_operators(std::string_view source, std::string_view macros) {
  bool found = false;
  walk_source(source, [&](const DirectiveLine& line) {
    if (line.keyword != "define" || !contains(line.rest, "#")) return;
    const std::string start = fmt::format("\n#define {}", leading_identifier(line.rest));
    found = found || find_in_text(macros, start + '(') != nowhere || find_in_text(macros, start + ' ') != nowhere;
  });
  return found;
}

constexpr std::string_view probe_word = "preheat_probe";

/// Returns lines that show what -dD does not print: the counter, and what `#pragma pop_macro` has done or could do.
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

/// Returns the step's command with other files. `-include` and `-imacros` are part of the preamble.
std::vector<std::string> preprocessor_command(const Step& step, const fs::path& output, bool with_includes) {
  std::vector<std::string> words;
  for (std::size_t i = 0; i < step.words.size(); ++i) {
    if (!with_includes && (step.words[i] == "-include" || step.words[i] == "-imacros")) {
      ++i;
    } else {
      words.push_back(step.words[i] == step.output ? output.native() : step.words[i]);
    }
  }
  return words;
}

}  // namespace

PreambleSnapshot::PreambleSnapshot(const Step& step, const Snapshots& snapshots, const fs::path& directory)
    : step_(step), store_(snapshots.store) {
  const std::string source = read_file_or_empty(directory / step.input);
  const std::size_t size = size_of_preamble(source);
  const auto is_unusual = [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; };
  if (size == 0 || std::ranges::any_of(step.words, rules_out_preamble_snapshot) ||
      std::ranges::any_of(step.input, is_unusual) || contains(source, "_macro"))
    return;
  preamble_ = source.substr(0, size);
  rest_ = source.substr(size);
  rest_line_ += static_cast<std::uint64_t>(std::ranges::count(preamble_, '\n'));

  Fields key;
  key.add("domain", snapshots.domain).add("preamble", preamble_);
  for (const std::string& word : step.words) key.add("word", word == step.input || word == step.output ? "" : word);
  // Only a name in angle brackets is not looked for beside the source.
  const auto is_quoted = [](const Directive& it) { return it.keyword == "include" && !it.rest.starts_with('<'); };
  if (contains(preamble_, "has_include") || std::ranges::any_of(leading_directives(preamble_), is_quoted) ||
      std::ranges::any_of(leading_directives(preamble_), [](const Directive& it) {
        return it.keyword == "if" || it.keyword == "elif";  // A header's macro may hold a __has_include.
      }))
    key.add("beside", step.input.substr(0, step.input.rfind('/') + 1));
  key_ = key.digest();
}

std::optional<HeaderFacts> PreambleSnapshot::use(const StepContext& context) {
  if (key_.empty()) return std::nullopt;
  const SnapshotLookup lookup = store_.find(std::array{key_});
  was_seen_ = lookup.seen.has_value();
  is_wanted_ = !lookup.held && lookup.budget >= 32 << 20;
  if (!lookup.held || lookup.snapshot.is_failure()) return std::nullopt;

  const std::string bytes = read_part(lookup.snapshot.fd, 0, lookup.snapshot.bytes);
  const std::vector<Field> fields = parse_fields(bytes);
  HeaderFacts facts = HeaderFacts::decode(value_of(fields, "headers"));
  if (!find_change(facts.headers, context.directory / ".", {}).empty()) {
    store_.drop(key_);
    is_wanted_ = true;
    was_seen_ = false;  // Whoever edits a header is likely to do so again.
    return std::nullopt;
  }
  const std::optional<std::string> tail = preprocess_rest(context, value_of(fields, "macros"));
  if (!tail) return std::nullopt;
  std::string text;
  for (const Field& field : fields) {
    if (field.label == "text") text += field.value;
    if (field.label == "name") text += step_.input;
  }
  write_file(context.directory / step_.output, text + *tail);
  return facts;
}

std::optional<std::string> PreambleSnapshot::preprocess_rest(const StepContext& context,
                                                             std::string_view macros) const {
  if (redefines_with_operators(rest_, macros)) return std::nullopt;
  write_file(context.folder / "macros", macros, 0600);
  const std::string macros_path = fmt::format("{}/macros", step_protocol::folder_path);
  const fs::path output = context.folder / "rest.ii";
  const std::string source =
      fmt::format("#include \"{}\"\n{}{}", macros_path, std::string(rest_line_ - 2, '\n'), rest_);
  PreprocessorTrace trace;
  const StepResult result =
      run_preprocessor(preprocessor_command(step_, output, false), context, trace, step_.input, source);
  if (!result.is_clean() || !trace.is_complete || trace.read_the_clock || trace.last != macros_path)
    return std::nullopt;
  return CutText(read_file(output, max_step_file_bytes), rest_line_).tail;
}

void PreambleSnapshot::create(const StepContext& context, HeaderFacts facts) {
  facts.scan(preamble_);  // A pragma may stand between the source's own #include directives.
  if (!facts.uncacheable_reason.empty()) return;
  const std::optional<std::string> bytes = facts.has_hidden_state ? std::nullopt : encode(context, facts);
  // If a header or the source has changed since the plain run, the two runs may have seen different texts.
  if (*context.cancelled || !find_change(facts.headers, context.directory / ".", {}).empty() ||
      read_file_or_empty(context.directory / step_.input) != preamble_ + rest_)
    return;
  store_.hold(key_, bytes ? Snapshot::of_bytes(*bytes, "preprocessor", step_.input) : Snapshot::of_failure());
}

std::optional<std::string> PreambleSnapshot::encode(const StepContext& context, const HeaderFacts& facts) const {
  const std::string plain = read_file(context.directory / step_.output, max_step_file_bytes);
  const CutText cut(plain, rest_line_);
  // Without -dD, such a line can only be part of a raw string. In the dump it would pass for a directive.
  if (find_in_text(cut.head, "\n#define ") != nowhere || find_in_text(cut.head, "\n#undef ") != nowhere)
    return std::nullopt;

  const fs::path output = context.folder / "dump.ii";
  std::vector<std::string> words = preprocessor_command(step_, output, true);
  words.emplace_back("-dD");
  PreprocessorTrace trace;
  const std::string source = preamble_ + probe_for(facts.pushed_macros);
  if (!run_preprocessor(words, context, trace, step_.input, source).is_clean()) return std::nullopt;
  const std::string dump = read_file(output, max_step_file_bytes);
  const CutText cut_dump(dump, rest_line_);
  MacroDump macros(cut_dump.head);
  std::vector<std::string_view> answers;
  for (const Stretch& stretch : find_stretches(cut_dump.tail)) {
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
  if (preprocess_rest(context, header) != cut.tail) return std::nullopt;

  // The source's name is left out of the line markers, and must be nowhere else, as __BASE_FILE__ would put it.
  Fields fields;
  const char* begin = cut.head.data();
  for (const Stretch& stretch : find_stretches(cut.head)) {
    if (contains(stretch.text, fs::path(step_.input).filename().native() + '"')) return std::nullopt;
    if (stretch.file.ends_with("//")) {  // With -g, this marker names the working directory.
      fields.add("text", {begin, &cut.head[stretch.offset]});
      begin = stretch.text.data();
    } else if (stretch.file == step_.input) {
      if (stretch.enters_file()) return std::nullopt;
      fields.add("text", {begin, stretch.file.begin()}).add("name", "");
      begin = stretch.file.data() + stretch.file.size();
    }
  }
  fields.add("text", {begin, cut.head.data() + cut.head.size()});
  return fields.add("macros", header).add("headers", facts.encode()).text();
}

}  // namespace preheat
