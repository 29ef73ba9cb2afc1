#include "compile/nvcc/dependencies.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "cuda/toolchain/options.hpp"
#include "util/config.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/lexer.hpp"
#include "util/source_walk.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// The prerequisites of a makefile's first rule.
std::vector<std::string> prerequisites(std::string_view text) {
  std::vector<std::string> words(1);
  for (std::size_t at = text.find(':') + 1; at < text.size() && text[at] != '\n'; ++at) {
    const char next = at + 1 < text.size() ? text[at + 1] : '\0';
    if (text[at] == '\\' && next == '\n') {
      ++at;
      words.emplace_back();
    } else if (text[at] == ' ' || text[at] == '\t') {
      words.emplace_back();
    } else {
      if ((text[at] == '\\' && (next == ' ' || next == '#')) || (text[at] == '$' && next == '$')) ++at;
      words.back() += text[at];
    }
  }
  std::erase(words, "");
  return words;
}

/// The request's flags, and those that nvcc takes from its variables.
std::vector<Flag> all_flags(const Request& request, const NvccTools& tools) {
  std::vector<Flag> flags = parse_flags(request.options.flags);
  for (const char* variable : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"})
    std::ranges::move(flags_in_variable(tools.variables, variable), std::back_inserter(flags));
  return flags;
}

bool hides_dependencies(const Flag& flag) {
  const auto is_options_file = [](const std::string& word) { return word.starts_with('@'); };
  if (flag.spec != nullptr) return flag.is("--options-file") || std::ranges::any_of(flag.items(), is_options_file);
  const std::string& word = flag.words.front();
  return is_options_file(word) ||
         std::ranges::count(std::array<std::string_view, 6>{".cu", ".c", ".cc", ".cpp", ".cxx", ".ptx"},
                            fs::path(word).extension().native()) != 0;
}

class Collector {
 public:
  Collector(const Request& request, const NvccTools& tools, const fs::path& scratch, const std::vector<Alias>& aliases)
      : request_(request), tools_(tools), scratch_(scratch), aliases_(aliases) {
    ::stat((scratch / NvccCommand::macros_file).c_str(), &start_);
    for (const Alias& alias : aliases) {
      if (alias.searched) folders_.insert(request.directory / alias.folder);
    }
    for (const std::string& variable : tools.variables) {
      if (!variable.starts_with("CP")) continue;
      for (const fs::path& folder : split_paths(variable.substr(variable.find('=') + 1), ':')) folders_.insert(folder);
    }
    std::vector<Flag> flags = all_flags(request, tools);
    std::ranges::move(host_compiler_flags(flags), std::back_inserter(flags));
    for (const Flag& flag : flags) {
      for (const fs::path folder :
           flag.has(trait::path) && !flag.is("--library-path") ? flag.items() : std::vector<std::string>()) {
        if (folder.is_absolute() && is_folder(folder)) folders_.insert(folder);
      }
    }
    note_probes(request.source);
    note_includes(request.source, {});
    for (const auto& header : request.headers) {
      note_probes(header.second);
      note_includes(header.second, {});
    }
  }

  void add_header(const std::string& listed) {
    const fs::path path = resolve(listed);
    if (path.empty()) return;
    const bool users = listed.starts_with("links/") ? !listed.starts_with("links/cutlass/") : !is_toolchains(path);
    const std::string text = add_file(path);
    if (users) note_probes(text);
    note_includes(text, users ? path.parent_path() : fs::path());
    // It was spelled as some tail of its path.
    std::string tail = listed.starts_with("links/") ? listed.substr(listed.find('/', 6)) : listed;
    if (const std::size_t at = tail.rfind("/include/"); !users && at != std::string::npos) tail.erase(0, at + 8);
    std::vector<std::string>& tails = tails_.emplace_back();
    for (std::size_t at = 0; (at = tail.find('/', at)) != std::string::npos;) tails.push_back(tail.substr(++at));
  }

  /// Shared libraries are found when the result is loaded, and the toolchain's own archives go with its build.
  void add_linked(const std::string& listed) {
    const fs::path path = resolve(listed);
    if (!path.empty() && (listed.ends_with(".a") || listed.ends_with(".o")) && !is_toolchains(path)) add_file(path);
  }

  std::string finish(HeaderSet& headers) {
    note_shadowing_places();
    std::set<fs::path> everywhere = folders_;
    everywhere.insert({"/usr/include", "/usr/local/include", tools_.root() / "include"});
    for (const fs::path& folder : everywhere) {
      for (const std::string& spelling : probed_) {
        const fs::path path = folder / spelling;
        is_readable_file(path) ? static_cast<void>(add_file(path)) : static_cast<void>(absent_.insert(path));
      }
    }
    headers.files = std::move(files_);
    headers.absent.assign(absent_.begin(), absent_.end());
    return obstacle_;
  }

 private:
  /// Notes the names in a file's #include lines. A quoted one is first looked for `beside` it, unless that is empty.
  void note_includes(std::string_view text, const fs::path& beside) {
    // Most headers have their includes at the top, so stopping after the last one saves most of the walk.
    std::size_t end = 0;
    for (std::size_t at = 0; (at = text.find("include", at)) != nowhere; ++at) end = text.find('\n', at);
    walk_source(text.substr(0, end), [&](const DirectiveLine& directive) {
      if (directive.keyword != "include" && directive.keyword != "include_next") return;
      const std::optional<std::string> name = literal_header_name(directive.rest);
      if (name) included_.insert(*name);
      if (beside.empty()) return;
      if (!name) {
        folders_.insert(beside);  // A macro may expand to any quoted name.
      } else if (directive.rest.starts_with('"') && !is_readable_file(beside / *name)) {
        absent_.insert(beside / *name);
      }
    });
  }

  /// Notes each place where a new file would be found instead of a header that was read.
  void note_shadowing_places() {
    std::set<std::string> spellings;
    for (const std::vector<std::string>& tails : tails_) {
      // If no #include spells a header out, a macro or a flag has named it, by any of its tails.
      const auto is_spelled = [&](const std::string& tail) { return included_.contains(tail); };
      const bool unspelled = std::ranges::none_of(tails, is_spelled);
      for (const std::string& tail : tails) {
        if (unspelled || is_spelled(tail)) spellings.insert(tail);
      }
    }
    for (const fs::path& folder : folders_) {
      for (const std::string& spelling : spellings) {
        if (const fs::path path = folder / spelling; !is_readable_file(path)) absent_.insert(path);
      }
    }
  }

  /// Empty for a file of the scratch folder's own.
  [[nodiscard]] fs::path resolve(std::string_view listed) const {
    for (const Alias& alias : aliases_) {
      if (const std::string link = "links/" + alias.name + "/"; listed.starts_with(link))
        return request_.directory / alias.folder / listed.substr(link.size());
    }
    if (!listed.starts_with('/') || listed.starts_with(scratch_.native())) return {};
    const fs::path normal = fs::path(listed).lexically_normal();
    return is_toolchains(normal) && is_file(normal) ? normal : fs::path(listed);
  }

  [[nodiscard]] bool is_toolchains(const fs::path& path) const {
    const std::string normal = path.lexically_normal();
    return std::ranges::any_of(tools_.header_roots,
                               [&](const HeaderFolder& root) {
                                 return root.role == "nvcc" ? normal.starts_with(root.path.native() + "/")
                                                            : normal.starts_with((root.path / "include/").native()) ||
                                                                  normal.starts_with((root.path / "lib/").native());
                               }) ||
           normal.starts_with("/lib");
  }

  std::string add_file(const fs::path& path) {
    try {
      std::string text = read_file(path, limits::source_bytes);
      struct stat status{};
      ::stat(path.c_str(), &status);
      // It is read only now, so it must not have changed since the build began.
      if (std::pair(status.st_ctim.tv_sec, status.st_ctim.tv_nsec) >=
          std::pair(start_.st_ctim.tv_sec, start_.st_ctim.tv_nsec)) {
        obstacle_ = path.native() + " changed during the compile";
      }
      files_.push_back({path, digest(text), file_stamp(status), checksum(fs::canonical(path).native())});
      return text;
    } catch (const std::exception& error) {
      obstacle_ = error.what();
      return {};
    }
  }

  void note_probes(std::string_view text) {
    for (std::size_t at = 0; (at = text.find("__has_include", at)) != std::string_view::npos; ++at) {
      const std::string_view rest = trim(text.substr(std::min(text.find_first_of("(\n", at), text.size() - 1), 4096));
      if (!rest.starts_with('(')) continue;
      if (const std::optional<std::string> name = literal_header_name(trim(rest.substr(1)))) {
        probed_.insert(*name);
      } else {
        obstacle_ = "it asks __has_include about a macro, which nvcc does not report";
      }
    }
  }

  const Request& request_;
  const NvccTools& tools_;
  const fs::path& scratch_;
  const std::vector<Alias>& aliases_;
  struct stat start_{};
  std::vector<HeaderFile> files_;
  std::set<fs::path> folders_;
  std::vector<std::vector<std::string>> tails_;  ///< For each header, the names that it may have been included by.
  std::set<std::string> included_;
  std::set<std::string> probed_;
  std::set<std::string> absent_;
  std::string obstacle_;
};

}  // namespace

std::string find_dependencies(const Request& request, const NvccTools& tools, const fs::path& scratch,
                              const std::vector<Alias>& aliases, HeaderSet& headers) {
  if (std::ranges::any_of(all_flags(request, tools), hides_dependencies))
    return "a flag names another source or a file of options, whose own dependencies nvcc does not report";
  const std::vector<std::string> read = prerequisites(read_file_or_empty(scratch / NvccCommand::headers_list));
  if (read.empty()) return "nvcc did not say which headers it read";
  Collector collector(request, tools, scratch, aliases);
  for (const std::string& listed : read) collector.add_header(listed);
  for (const std::string& listed : prerequisites(read_file_or_empty(scratch / NvccCommand::linked_list)))
    collector.add_linked(listed);
  return collector.finish(headers);
}

}  // namespace preheat
