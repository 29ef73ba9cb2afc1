#include "compile/nvcc/snapshot/preamble_snapshot.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "compile/nvcc/snapshot/macro_dump.hpp"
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

/// Preprocessed text, cut ahead of the first token that comes from the source at or after some line.
struct CutText {
  CutText(std::string_view text, std::uint64_t first_line) : head(text) {
    int depth = 0;
    for (const Stretch& stretch : find_stretches(text)) {
      depth += static_cast<int>(stretch.enters_file()) - static_cast<int>(stretch.leaves_file());
      if (depth != 0 || stretch.is_blank() || stretch.is_from_command_line()) continue;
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
  const std::optional<std::string> header = macros_as_header(cut_dump.head, cut_dump.tail, facts);
  if (!header || preprocess_rest(context, *header) != cut.tail) return std::nullopt;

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
  return fields.add("macros", *header).add("headers", facts.encode()).text();
}

}  // namespace preheat
