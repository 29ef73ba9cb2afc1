#include "compile/nvcc/steps/preprocessor.hpp"

#include <fcntl.h>

#include <limits>

#include "compile/nvcc/steps/protocol.hpp"
#include "compile/nvcc/steps/stretches.hpp"
#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/fields.hpp"
#include "util/hash.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

void parse_trace(std::string_view records, PreprocessorTrace& trace) {
  using step_protocol::Traced;
  std::string_view resolved;
  for (const std::string_view record : split(records, '\0')) {
    if (record.empty()) continue;
    const std::string path(record.substr(1));
    const auto what = static_cast<Traced>(record[0]);
    if (what == Traced::started) trace.is_complete = true;
    if (what == Traced::read_the_clock) trace.read_the_clock = true;
    if (what == Traced::missed) trace.missed.push_back(path);
    if (what == Traced::missed_folder) trace.missed.push_back(path + '/');
    if (what == Traced::missed || what == Traced::opened) trace.last = path;
    if (what == Traced::opened) {
      std::error_code ignored;
      const bool is_resolved = !resolved.empty() && resolved != path && fs::equivalent(resolved, path, ignored);
      trace.opened.push_back({is_resolved ? std::string(resolved) : path, path});
    }
    resolved = what == Traced::resolved ? record.substr(1) : std::string_view();
  }
}

std::string_view line_around(std::string_view text, std::size_t at) {
  const std::size_t begin = text.rfind('\n', at) + 1;
  return text.substr(begin, text.find('\n', at) - begin);
}

}  // namespace

StepResult run_preprocessor(const std::vector<std::string>& words, const StepContext& context, PreprocessorTrace& trace,
                            const std::string& source, std::string_view substitute) {
  using namespace step_protocol;  // NOLINT(google-build-using-namespace)
  std::vector<std::string> environment = context.environment_for(preprocessor_role);
  if (!source.empty()) {
    write_file(context.folder / substitute_file, substitute);
    set_variable_in(environment, substitute_variable, source);
  }
  const fs::path trace_file = context.folder / "trace";
  const Fd records(::open(trace_file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600));
  const Fd own_folder(::open(context.folder.c_str(), O_PATH | O_CLOEXEC));
  trace = {};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &trace.began);  // This is the clock that files get their times from.
  StepResult result =
      StepProcess(words, environment, context, {{records.get(), trace_fd}, {own_folder.get(), folder_fd}}).wait();
  parse_trace(read_file(trace_file, max_step_file_bytes), trace);
  return result;
}

void HeaderFacts::add(const HeaderFacts& more) {
  headers.add(more.headers);
  if (uncacheable_reason.empty()) uncacheable_reason = more.uncacheable_reason;
  absolute_paths.insert(more.absolute_paths.begin(), more.absolute_paths.end());
  opened_as.insert(more.opened_as.begin(), more.opened_as.end());
  pushed_macros.insert(more.pushed_macros.begin(), more.pushed_macros.end());
  poisoned_names.insert(more.poisoned_names.begin(), more.poisoned_names.end());
  has_hidden_state = has_hidden_state || more.has_hidden_state;
}

void HeaderFacts::scan_for_assembler_inputs(std::string_view text) {
  for (const std::string_view directive : {".incbin", ".include \\\"", ".include\\\"", ".include \""}) {
    if (find_in_text(text, directive, 0) != nowhere) uncacheable_reason = "the assembler reads a file for it";
  }
}

void HeaderFacts::scan(std::string_view text) {
  scan_for_assembler_inputs(text);
  for (const std::string_view opening : {"\"/", "</"}) {
    for (std::size_t at = 0; (at = find_in_text(text, opening, at)) != nowhere; ++at) {
      if (const std::string_view line = trim(line_around(text, at)); line.starts_with('#'))
        absolute_paths.emplace(line);
    }
  }
  for (std::size_t at = 0; (at = find_in_text(text, "push_macro", at)) != nowhere; ++at) {
    const std::string_view rest = text.substr(at + 10, 200);
    const std::size_t name = rest.find_first_not_of(" (\\\"");
    if (name == nowhere || !contains(rest.substr(0, name), "(")) continue;
    pushed_macros.emplace(leading_identifier(rest.substr(name)));
    has_hidden_state = has_hidden_state || rest[name - 1] != '"';
  }
  for (std::size_t at = 0; (at = find_in_text(text, "poison", at)) != nowhere; ++at) {
    // The pragma's two words may be parted by any white space, a continued line or a comment.
    const std::string_view before = text.substr(0, at == 0 ? 0 : text.find_last_not_of(" \t\r\n\\", at - 1) + 1);
    if (!before.ends_with("GCC") && !before.ends_with("*/")) continue;
    const std::string_view line = trim(line_around(text, at));
    has_hidden_state = has_hidden_state || !line.starts_with('#') || contains(line, "define") || line.ends_with('\\');
    for_each_identifier(line.substr(line.find("poison") + 6),
                        [&](std::string_view name) { poisoned_names.emplace(name); });
  }
  has_hidden_state = has_hidden_state || find_in_text(text, "\n#assert") != nowhere;
}

std::string HeaderFacts::encode() const {
  Fields fields;
  for (const HeaderFile& file : headers.files) {
    fields.add("file", file.path).add("digest", file.digest);
    fields.add("stamp", file.stamp).add("real path", file.real_path_checksum).add("identity", file.identity);
    fields.add("gcc identity", file.gcc_identity);
  }
  for (const std::string& path : headers.absent) fields.add("absent", path);
  for (const std::string& line : absolute_paths) fields.add("absolute", line);
  for (const auto& [path, other] : opened_as) fields.add("spelled", path).add("opened", other);
  return fields.add("uncacheable", uncacheable_reason).text();
}

HeaderFacts HeaderFacts::decode(std::string_view bytes) {
  constexpr std::uint64_t any = std::numeric_limits<std::uint64_t>::max();
  HeaderFacts facts;
  const std::vector<Field> fields = parse_fields(bytes);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const auto& [label, value] = fields[i];
    if (label == "file") {
      facts.headers.files.push_back({std::string(value), std::string(fields.at(i + 1).value),
                                     fields.at(i + 2).number(any), fields.at(i + 3).number(any),
                                     fields.at(i + 4).number(any), fields.at(i + 5).number(any)});
    }
    if (label == "absent") facts.headers.absent.emplace_back(value);
    if (label == "absolute") facts.absolute_paths.emplace(value);
    if (label == "spelled") facts.opened_as.emplace(value, fields.at(i + 1).value);
    if (label == "uncacheable") facts.uncacheable_reason = value;
  }
  return facts;
}

HeaderFacts HeaderReader::read(const PreprocessorTrace& trace, const std::string& source, const fs::path& directory,
                               const fs::path& scratch) {
  const std::scoped_lock lock(mutex_);
  HeaderFacts facts;
  if (!trace.is_complete) facts.uncacheable_reason = "the preprocessor could not be watched";
  if (trace.read_the_clock) facts.uncacheable_reason = "it uses __DATE__, __TIME__ or __TIMESTAMP__";
  std::set<std::string> seen{source};
  for (const auto& [path, opened_as] : trace.opened) {
    if (path.starts_with(scratch.native()) || !seen.insert(path).second) continue;
    facts.add(facts_of(path, directory, trace.began));
    if (opened_as != path) facts.opened_as[path] = opened_as;
  }
  for (const std::string& path : trace.missed) {
    if (path.starts_with(scratch.native())) continue;
    if (std::string missing = outermost_missing(path, directory); seen.insert(missing).second)
      facts.headers.absent.push_back(std::move(missing));
  }
  return facts;
}

const HeaderFacts& HeaderReader::facts_of(const std::string& path, const fs::path& directory, const timespec& began) {
  const auto [place, is_new] = files_.try_emplace(path);
  HeaderFacts& facts = place->second;
  const fs::path located = directory / path;
  if (is_new && is_folder(located)) {
    facts.headers.absent.push_back(path);  // The preprocessor passes over a directory that has a header's name.
    return facts;
  }
  struct stat status{};
  try {
    if (is_new && !is_file(located)) reject("{} is not a regular file", path);
    const std::string text = is_new ? read_file(located, limits::source_bytes) : "";
    // The file is hashed after the preprocessor has read it. If it has changed since that began, they may differ.
    if (::stat(located.c_str(), &status) != 0 ||
        std::pair(status.st_ctim.tv_sec, status.st_ctim.tv_nsec) >= std::pair(began.tv_sec, began.tv_nsec))
      reject("{} changed during the compile", path);
    if (is_new) {
      const std::string hash = digest(text);
      facts.headers.files.push_back({path, hash, file_stamp(status), checksum(fs::canonical(located).native()),
                                     checksum(fmt::format("{} {}", status.st_dev, status.st_ino)),
                                     gcc_identity_of(hash, status)});
      facts.scan(text);
    }
  } catch (const std::exception& error) {
    if (!S_ISDIR(status.st_mode)) facts.uncacheable_reason = error.what();
  }
  return facts;
}

std::string HeaderReader::outermost_missing(std::string path, const fs::path& directory) {
  for (std::size_t slash = 0; path.size() > 2 && (slash = path.rfind('/', path.size() - 2)) != nowhere;) {
    std::string parent = path.substr(0, slash + 1);
    const auto [place, is_new] = is_folder_.try_emplace(parent);
    if (is_new) place->second = is_folder(directory / parent);
    if (place->second) break;
    path = std::move(parent);
  }
  return path;
}

}  // namespace preheat
