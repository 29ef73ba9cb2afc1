#include "compile/nvcc/snapshot/host_pch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include <fmt/core.h>

#include "compile/nvcc/snapshot/claim.hpp"
#include "compile/nvcc/steps/protocol.hpp"
#include "compile/nvcc/steps/stretches.hpp"
#include "util/fields.hpp"
#include "util/lexer.hpp"
#include "util/source_walk.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// A PCH takes about this many times the size of its text.
constexpr std::uint64_t pch_growth = 40;

/// Returns whether a flag makes the object depend on more than the tokens that were parsed, or has GCC read more text.
bool rules_out_host_pch(const std::string& word) {
  constexpr std::array prefixes{"-g",         "-include", "-imacros", "-flto", "-fprofile",
                                "-fsanitize", "-fopenmp", "-Wp,",     "-M"};
  return word != "-g0" && std::ranges::any_of(prefixes, [&](const char* prefix) { return word.starts_with(prefix); });
}

/// Returns the offset of the first declaration whose effect GCC does not keep in a PCH. It loses the registers of
/// global variables, the priorities of static constructors and destructors, and what `optimize` does to later
/// functions.
std::size_t find_declaration_that_is_lost(std::string_view text) {
  std::size_t first = nowhere;
  for (std::size_t at = 0; (at = find_in_text(text, "register ", at)) < first; ++at) {
    if (contains(text.substr(at, text.find_first_of(";\n", at) - at), "asm")) first = at;
  }
  for (const std::string_view name : {"init_priority", "constructor", "destructor", "optimize"}) {
    for (std::size_t at = 0; (at = find_in_text(text, name, at)) < first; ++at) {
      const std::size_t begin = text.rfind('\n', at) + 1;
      const std::string_view before = text.substr(begin, at - begin);
      const std::size_t prefix = before.find_last_not_of('_');
      const std::size_t next = text.find_first_not_of("_ ", at + name.size());
      if ((contains(before, "__attribute") || contains(before, "[[")) && !is_identifier_part(before[prefix]) &&
          next != nowhere && text[next] == '(')
        first = at;
    }
  }
  return first;
}

/// Finds the places between two declarations in cudafe++'s output, at which it can be cut into a header and a source. A
/// mistake here cannot change the code, since one of the two would not compile.
class HostText {
 public:
  /// No boundary lies beyond `limit`.
  HostText(std::string_view text, std::size_t limit, std::string seed) : boundaries(std::move(seed)), text_(text) {
    const std::size_t first = text.find('\n') + 1;  // The first line only names the source.
    const std::string_view source = file_of_marker(text.substr(0, first - 1));
    bool in_header = false;
    for (std::size_t at = first; at < limit && is_splittable_;) {
      if (text[at] != '#') {
        at = pass_code(at);
        continue;
      }
      const std::string_view line = text.substr(at, text.find('\n', at) - at);
      if (line.starts_with("# ") && contains(line, "\"")) {
        if (in_header) headers_end = at - first;
        in_header = file_of_marker(line) != source;
        if (line.ends_with(".stub.c\"")) break;
        if (depth_ == 0 && pushes_ == 0 && conditions_ == 0 && is_between_declarations_)
          boundaries.offer(text.substr(first, at - first), at);
      }
      at = pass_directive(line, at);
    }
  }

  [[nodiscard]] std::string header(std::size_t boundary) const {
    const std::size_t first = text_.find('\n') + 1;
    return std::string(text_.substr(first, boundaries[boundary].offset - first));
  }

  /// Returns the text after a boundary. It starts by setting the diagnostics as the header has left them.
  [[nodiscard]] std::string rest(std::size_t boundary) const {
    const std::size_t offset = boundaries[boundary].offset;
    std::string text;
    for (const std::string_view pragma : diagnostic_pragmas_) {
      if (pragma.data() < text_.data() + offset) text.append(pragma).push_back('\n');
    }
    return text.append(text_.substr(offset));
  }

  Boundaries boundaries;
  std::size_t headers_end = 0;

 private:
  /// Returns the offset of the next line.
  std::size_t pass_directive(std::string_view line, std::size_t at) {
    if (line == "#if 0") return pass_skipped_group(at);
    if (line.starts_with("#if")) ++conditions_;
    if (line.starts_with("#endif")) --conditions_;
    if (line.starts_with("#include") && line != R"(#include "crt/host_runtime.h")") is_splittable_ = false;
    if (line.starts_with("#pragma GCC diagnostic")) {
      diagnostic_pragmas_.push_back(line);
      // A warning that only this turns on would be lost in a template that is instantiated from the PCH.
      if (contains(line, " warning") || contains(line, " error")) is_splittable_ = false;
    } else if (line.starts_with("#pragma")) {
      pass_pragma(line);
    }
    return at + line.size() + 1;
  }

  /// cudafe++ leaves the body of each device function in an `#if 0`, with others inside it for local classes.
  [[nodiscard]] std::size_t pass_skipped_group(std::size_t at) const {
    for (int depth = 1; depth > 0 && (at = find_in_text(text_, "\n#", at + 1)) != nowhere;) {
      const std::string_view keyword = text_.substr(at + 2, 5);
      depth += static_cast<int>(keyword.starts_with("if")) - static_cast<int>(keyword == "endif");
    }
    return at == nowhere ? nowhere : at + 7;
  }

  /// A PCH keeps no state that a pragma sets, so the text can be cut only where none is in force.
  void pass_pragma(std::string_view line) {
    std::string pragma;  // Its words and numbers, each followed by a space.
    for_each_token(line.substr(7), [&](std::string_view token) {
      if (is_identifier_part(token.front())) pragma.append(token).push_back(' ');
    });
    if (starts_with_any(pragma, {"pack push ", "GCC visibility push ", "GCC push_options ", "push_macro "})) {
      ++pushes_;
      pack_pushes_ += static_cast<int>(pragma.starts_with("pack"));
    } else if (pragma == "pack pop " ||
               starts_with_any(pragma, {"GCC visibility pop ", "GCC pop_options ", "pop_macro "})) {
      pack_pushes_ -= static_cast<int>(pragma.starts_with("pack"));
      is_splittable_ = is_splittable_ && --pushes_ >= 0 && pack_pushes_ >= 0;
    } else if (pragma.starts_with("pack ")) {
      is_splittable_ = is_splittable_ && !pragma.starts_with("pack pop ") && pack_pushes_ > 0;
    } else if (starts_with_any(pragma, {"GCC ", "STDC ", "weak ", "redefine_extname ", "scalar_storage_order ",
                                        "message ", "interface ", "implementation ", "acc "})) {
      is_splittable_ = is_splittable_ && starts_with_any(pragma, {"GCC ivdep ", "GCC unroll ", "GCC system_header "});
    }
    // GCC ignores the pragmas of other compilers, such as `clang diagnostic push`.
  }

  /// Returns the offset of the next line, or of a later one if a raw string or a comment goes on.
  std::size_t pass_code(std::size_t at) {
    for (; at < text_.size() && text_[at] != '\n'; ++at) {
      const char c = text_[at];
      if (c == ' ') continue;
      if (c == '/' && text_.substr(at).starts_with("/*")) {
        at = std::min(text_.find("*/", at + 2), text_.size()) + 1;
        continue;
      }
      if (c == '"' || c == '\'') at = end_of_literal(at) - 1;
      depth_ += static_cast<int>(c == '{' || c == '(') - static_cast<int>(c == '}' || c == ')');
      is_between_declarations_ = c == ';' || c == '}';
    }
    return at + 1;
  }

  [[nodiscard]] std::size_t end_of_literal(std::size_t quote) const {
    if (const std::size_t end = text_[quote] == '"' ? end_if_raw_string(text_, quote) : 0) return end;
    for (std::size_t at = quote + 1; at < text_.size() && text_[at] != '\n'; ++at) {
      if (text_[at] == text_[quote]) return at + 1;
      if (text_[at] == '\\') ++at;
    }
    return quote + 1;  // It was a separator of digits.
  }

  std::string_view text_;
  std::vector<std::string_view> diagnostic_pragmas_;
  int depth_ = 0;
  int pushes_ = 0;
  int pack_pushes_ = 0;
  int conditions_ = 0;
  bool is_between_declarations_ = true;
  bool is_splittable_ = true;
};

/// Newer releases name the source a second time, among the lines that cudafe++ puts ahead of the first header. That
/// would give each source a PCH of its own.
void unname_source_in_preface(std::string& text) {
  const std::string marker = '\n' + text.substr(0, text.find('\n') + 1);
  const std::size_t built_in = std::string_view(text).substr(0, 4096).find("\n# 1 \"<built-in>\"\n");
  const std::size_t next = built_in == nowhere ? nowhere : text.find("\n#", built_in + 1);
  if (next != nowhere && std::string_view(text).substr(next).starts_with(marker)) text.erase(next, marker.size() - 1);
}

std::string host_pch_seed(const Step& step, const fs::path& directory, const std::string& domain) {
  Fields fields;
  fields.add("domain", domain).add("tool", "host compiler");
  for (std::size_t i = 0; i < step.words.size(); ++i) {
    const std::string& word = step.words[i];
    if (word == "-o") {
      ++i;
    } else if (word == "-isystem" || word.starts_with("-I")) {
      // The header includes only CUDA's own crt/host_runtime.h, so no other directory matters to it.
      const fs::path folder = directory / (word == "-isystem" || word == "-I" ? step.words.at(++i) : word.substr(2));
      if (is_folder(folder / "crt") || is_file(folder / "builtin_types.h"))
        fields.add("folder", folder.native()).add("runtime", read_file_or_empty(folder / "crt/host_runtime.h"));
    } else if (word != step.input && !word.starts_with("-frandom-seed=") && !word.starts_with("-fdebug-prefix-map=")) {
      fields.add("word", word);
    }
  }
  return fields.digest();
}

}  // namespace

HostPch::HostPch(const Step& step, const StepContext& context, const Snapshots& snapshots, const std::string& module_id)
    : step_(step), context_(context) {
  if (std::ranges::any_of(step.words, rules_out_host_pch)) return;
  std::string given = read_file(context.directory / step.input, max_step_file_bytes);
  unname_source_in_preface(given);
  namespaces_ = AnonymousNamespaces(given);
  // The namespaces that were not renamed still hold the module id. If nvcc has put its process ID into that, no later
  // unit can have the same text.
  const std::size_t limit = module_id_varies(module_id) ? find_in_text(given, module_id) : nowhere;
  const HostText text(given, std::min({limit, find_declaration_that_is_lost(given), given.size()}),
                      host_pch_seed(step, context.directory, snapshots.domain));
  const Boundaries& boundaries = text.boundaries;
  if (boundaries.keys().empty()) return;

  // GCC takes only one PCH, and making it costs more than parsing its text. So one that covers most is good enough.
  SnapshotLookup lookup = find_or_await_snapshot(snapshots.store, boundaries, *context.cancelled);
  const std::size_t most = text.headers_end / 5 * 3;
  const std::size_t held_size = boundaries.size_at(lookup.held);
  std::optional<std::size_t> wanted = boundaries.near_end(text.headers_end);
  if (boundaries.size_at(lookup.seen) >= most) wanted = std::min(wanted, lookup.seen);
  const bool is_better = wanted && (!lookup.held || boundaries.size_at(wanted) > held_size + (text.headers_end / 5));
  if (is_better && boundaries.size_at(wanted) * pch_growth < lookup.budget) {
    const Fd claim = claim_snapshot(snapshots.store, boundaries.keys()[*wanted]);
    const std::string source(file_of_marker(std::string_view(given).substr(0, given.find('\n'))));
    use_ = create(text.header(*wanted), source) ? SnapshotUse::created : SnapshotUse::failed;
    if (*context.cancelled) return;
    Snapshot copy{Fd(::fcntl(pch_.fd.get(), F_DUPFD_CLOEXEC, 0)), pch_.bytes, 0, pch_.tool, pch_.source};
    snapshots.store.hold(boundaries.keys()[*wanted],
                         use_ == SnapshotUse::failed ? Snapshot::of_failure() : std::move(copy));
    if (use_ == SnapshotUse::created) rest_ = text.rest(*wanted);
  } else if (lookup.held && !lookup.snapshot.is_failure()) {
    use_ = SnapshotUse::used;
    pch_ = std::move(lookup.snapshot);
    rest_ = text.rest(*lookup.held);
  }
}

bool HostPch::create(std::string_view header, std::string source) {
  pch_ = Snapshot::of_bytes({}, "host compiler", std::move(source));
  const fs::path header_file = context_.folder / "headers.h";
  write_file(header_file, header, 0600);
  std::vector<std::string> words = step_.words;
  const auto input = std::ranges::find(words, step_.input);
  if (words.end() - input != 3) return false;
  words.erase(input, words.end());
  words.insert(words.end(),
               {"-x", "c++-header", header_file, "-o", fmt::format("/proc/self/fd/{}", step_protocol::pch_fd)});
  const StepResult result = StepProcess(words, context_.environment_for(step_protocol::host_compiler_role), context_,
                                        {{pch_.fd.get(), step_protocol::pch_fd}})
                                .wait();
  ::unlink(header_file.c_str());
  pch_.bytes = static_cast<std::uint64_t>(::lseek(pch_.fd.get(), 0, SEEK_END));
  return result.is_clean() && pch_.bytes > 0;
}

bool HostPch::compile() {
  const std::string assembly = compile_to_assembly();
  return !assembly.empty() && assemble(assembly);
}

std::string HostPch::compile_to_assembly() {
  if (!is_usable()) return {};
  const fs::path output = context_.folder / "host.s";
  std::vector<std::string> words = step_.words;
  std::ranges::replace(words, std::string("-c"), std::string("-S"));
  *(std::ranges::find(words, step_.input) + 2) = output;  // The input is followed by -o.
  // GCC looks for a PCH beside the header. The header itself is not there, so a PCH that GCC refuses is an error.
  const fs::path header_file = context_.folder / "headers.h";
  if (const fs::path link = header_file.native() + ".gch"; !fs::is_symlink(link))
    fs::create_symlink(fmt::format("/proc/self/fd/{}", step_protocol::pch_fd), link);
  // The object holds the source's file name. The source includes files that lie beside the original.
  const fs::path original = step_.input;
  const fs::path source = context_.folder / original.filename();
  write_file(source, rest_, 0600);
  std::ranges::replace(words, step_.input, source.native());
  words.insert(words.end(), {"-include", header_file, "-iquote", original.parent_path() / "."});
  const StepResult result = StepProcess(words, context_.environment_for(step_protocol::host_compiler_role), context_,
                                        {{pch_.fd.get(), step_protocol::pch_fd}})
                                .wait();
  std::optional<std::string> assembly;
  if (result.is_clean()) assembly = namespaces_.restore(read_file(output, max_step_file_bytes));
  if (!assembly) use_ = SnapshotUse::failed;
  return std::move(assembly).value_or("");
}

bool HostPch::assemble(std::string_view assembly) const {
  const fs::path source = context_.folder / "host.s";
  write_file(source, assembly, 0600);
  std::vector<std::string> words = step_.words;
  words.insert(std::ranges::find(words, step_.input), {"-x", "assembler"});
  std::ranges::replace(words, step_.input, source.native());
  return run_plainly(words, context_).is_clean();
}

}  // namespace preheat
