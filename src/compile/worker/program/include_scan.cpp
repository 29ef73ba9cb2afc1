#include "compile/worker/program/include_scan.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include "compile/worker/device_headers.hpp"
#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// Returns the operand of each #include in `text` that is outside every #if other than the include guard.
///
/// This does not use `walk_source`. It runs over megabytes of headers while a request waits, and jumping from '#' to
/// '#' is over ten times as fast as tokenising. Misreading a comment only costs time or the sharing of a PCH.
std::vector<std::string_view> unconditional_includes(std::string_view text) {
  std::vector<std::string_view> includes;
  int depth = 0;
  int directives = 0;
  std::string_view guard;
  for (std::size_t at = 0; (at = text.find('#', at)) != nowhere;) {
    const std::size_t before = at == 0 ? nowhere : text.find_last_not_of(" \t", at - 1);
    const std::string_view line = trim(text.substr(at + 1, text.find('\n', at) - at - 1));
    at = text.find('\n', at);
    if (before != nowhere && text[before] != '\n') continue;
    const std::string_view keyword = leading_identifier(line);
    const std::string_view rest = trim(line.substr(keyword.size()));
    if (keyword == "pragma") continue;
    ++directives;
    if (directives == 1 && keyword == "ifndef") guard = leading_identifier(rest);
    if (directives == 2 && keyword == "define" && leading_identifier(rest) == guard) depth = 0;
    if (keyword.starts_with("if")) ++depth;
    if (keyword == "endif" && depth > 0) --depth;
    if (keyword == "include" && depth == 0) includes.push_back(rest);
  }
  return includes;
}

std::vector<fs::path> include_folders(const std::vector<std::string>& flags) {
  std::vector<fs::path> folders;
  for (const std::string_view flag : flags) {
    for (const std::string_view prefix : {"-I=", "-I", "--include-path="}) {
      if (!flag.starts_with(prefix)) continue;
      folders.emplace_back(trim(flag.substr(prefix.size())));
      break;
    }
  }
  return folders;
}

/// Follows unconditional includes depth first from the preamble, and searches each header's text once.
class IncludeScan {
 public:
  explicit IncludeScan(const Task& task)
      : task_(task), folders_(include_folders(task.flags)), unseen_(task.watched.begin(), task.watched.end()) {}

  std::vector<std::string> run() {
    const std::string_view source = task_.source;
    follow(source.substr(0, source.find(checkpoint_header)), task_.name, 0);
    return std::move(found_);
  }

 private:
  static constexpr int max_include_depth = 200;  ///< This is gcc's limit too.

  void follow(std::string_view text, const fs::path& path, int depth) {
    for (const std::string_view include : unconditional_includes(text)) {
      const bool quoted = include.starts_with('"');
      const std::size_t end = include.find(quoted ? '"' : '>', 1);
      if (hit_missing_header_ || unseen_.empty() || depth == max_include_depth) return;
      if (end == nowhere || (!quoted && !include.starts_with('<'))) continue;
      const std::string name(include.substr(1, end - 1));
      if (quoted && visit(path.parent_path() / name, depth)) continue;
      if (!searched_.insert(name).second || visit_in_memory(name, depth)) continue;
      // A missing header is a fatal error, so the compiler would read nothing after it.
      hit_missing_header_ =
          std::ranges::none_of(folders_, [&](const fs::path& folder) { return visit(folder / name, depth); }) ||
          hit_missing_header_;
    }
  }

  bool visit_in_memory(const std::string& name, int depth) {
    const auto found = task_.headers.find(name);
    if (found == task_.headers.end()) return false;
    search(found->second);
    follow(found->second, name, depth + 1);
    return true;
  }

  /// Searches the header at `path` and what it includes. Returns false if there is no such file.
  bool visit(const fs::path& path, int depth) {
    const std::string name = path.lexically_normal();
    if (visited_.contains(name)) return true;
    const std::optional<std::string> text = read(name);
    if (!text) return false;
    visited_.insert(name);
    if (!name.starts_with(virtual_root)) search(*text);
    follow(*text, name, depth + 1);
    return true;
  }

  static std::optional<std::string> read(const std::string& path) {
    if (path.starts_with(virtual_root)) {
      const auto headers = device_headers();
      const auto found = std::ranges::find(headers, path.substr(virtual_root.size()), &DeviceHeader::path);
      return found == headers.end() ? std::nullopt : std::optional<std::string>(found->text);
    }
    try {
      return is_file(path) ? std::optional(read_file(path, limits::source_bytes)) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  void search(std::string_view text) { find_named_macros(text, unseen_, found_); }

  const Task& task_;
  std::vector<fs::path> folders_;
  std::set<std::string, std::less<>> unseen_;
  std::vector<std::string> found_;
  std::set<std::string> visited_;
  std::set<std::string> searched_;  ///< The names that have been looked up along the include path.
  bool hit_missing_header_ = false;
};

}  // namespace

void find_named_macros(std::string_view text, std::set<std::string, std::less<>>& unseen,
                       std::vector<std::string>& found) {
  if (std::ranges::none_of(unseen, [&](const std::string& name) { return contains(text, name); })) return;
  for_each_identifier(text, [&](std::string_view name) {
    if (const auto named = unseen.find(name); named != unseen.end())
      found.push_back(std::move(unseen.extract(named).value()));
  });
}

std::vector<std::string> find_watched_macros(const Task& task) { return IncludeScan(task).run(); }

}  // namespace preheat
