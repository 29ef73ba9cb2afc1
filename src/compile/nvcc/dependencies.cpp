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

/// Returns the prerequisites of the first rule in a make-style dependency file.
std::vector<std::string> parse_depfile(std::string_view text) {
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

/// Returns the request's flags, and those that nvcc takes from its environment.
std::vector<Flag> all_flags(const Request& request, const NvccTools& tools) {
  std::vector<Flag> flags = parse_flags(request.options.flags);
  for (const char* variable : {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"})
    std::ranges::move(flags_in_variable(tools.variables, variable), std::back_inserter(flags));
  return flags;
}

/// Returns whether a flag names a file of options or a second source, which the dependency files do not cover.
bool hides_dependencies(const Flag& flag) {
  const auto is_options_file = [](const std::string& word) { return word.starts_with('@'); };
  if (flag.spec != nullptr) return flag.is("--options-file") || std::ranges::any_of(flag.items(), is_options_file);
  const std::string& word = flag.words.front();
  return is_options_file(word) ||
         std::ranges::count(std::array<std::string_view, 6>{".cu", ".c", ".cc", ".cpp", ".cxx", ".ptx"},
                            fs::path(word).extension().native()) != 0;
}

/// Builds the `HeaderSet` of one nvcc build, by the steps that dependencies.hpp lists.
class DependencyCollector {
 public:
  DependencyCollector(const Request& request, const NvccTools& tools, const fs::path& scratch,
                      const std::vector<DirectoryLink>& links)
      : request_(request), tools_(tools), scratch_(scratch), links_(links) {
    ::stat((scratch / NvccCommand::macros_file).c_str(), &build_start_);  // It was written just before nvcc ran.
    for (const DirectoryLink& link : links) {
      if (link.searched) search_folders_.insert(request.directory / link.folder);
    }
    for (const std::string& variable : tools.variables) {
      if (!variable.starts_with("CP")) continue;  // Only CPATH and CPLUS_INCLUDE_PATH hold include directories.
      for (const fs::path& folder : split_paths(variable.substr(variable.find('=') + 1), ':'))
        search_folders_.insert(folder);
    }
    std::vector<Flag> flags = all_flags(request, tools);
    std::ranges::move(host_compiler_flags(flags), std::back_inserter(flags));
    for (const Flag& flag : flags) {
      for (const fs::path folder :
           flag.has(trait::path) && !flag.is("--library-path") ? flag.items() : std::vector<std::string>()) {
        if (folder.is_absolute() && is_folder(folder)) search_folders_.insert(folder);
      }
    }
    note_has_includes(request.source);
    note_includes(request.source, {});
    for (const auto& header : request.headers) {
      note_has_includes(header.second);
      note_includes(header.second, {});
    }
  }

  /// Records a header. `listed` is its path as the dependency file gives it.
  void add_header(const std::string& listed) {
    const fs::path path = resolve(listed);
    if (path.empty()) return;
    const bool is_user_header =
        listed.starts_with("links/") ? !listed.starts_with("links/cutlass/") : !belongs_to_toolchain(path);
    const std::string text = add_file(path);
    if (is_user_header) {
      note_has_includes(text);
      header_folders_.insert(path.parent_path());
    }
    note_includes(text, is_user_header ? path.parent_path() : fs::path());
    // It was included under some suffix of its path, though not one that reaches above its include directory.
    std::string suffix = listed.starts_with("links/") ? listed.substr(listed.find('/', 6)) : listed;
    if (const std::size_t at = suffix.rfind("/include/"); !is_user_header && at != std::string::npos)
      suffix.erase(0, at + 8);
    std::vector<std::string>& suffixes = suffixes_.emplace_back();
    for (std::size_t at = 0; (at = suffix.find('/', at)) != std::string::npos;) suffixes.push_back(suffix.substr(++at));
  }

  /// Records a file that the host linker read, if it is an archive or an object of the user's. Shared libraries are
  /// looked up again at load time, and the toolchain's own archives change only with the compiler, which is in the key.
  void add_linked(const std::string& listed) {
    const fs::path path = resolve(listed);
    if (!path.empty() && (listed.ends_with(".a") || listed.ends_with(".o")) && !belongs_to_toolchain(path))
      add_file(path);
  }

  /// Records what the preprocessor was seen to miss, and to open without including it, as `__has_include` does.
  void add_traced(const HeaderSet& traced) {
    for (const std::string& listed : traced.absent) {
      if (const fs::path path = resolve(listed); !path.empty()) absent_.insert(path);
    }
    std::set<std::uint64_t> known;
    for (const HeaderFile& file : files_) known.insert(file.real_path_checksum);
    for (const HeaderFile& file : traced.files) {
      if (const fs::path path = resolve(file.path); !path.empty() && !known.contains(file.real_path_checksum))
        add_file(path);
    }
  }

  /// Moves the result into `headers`. Returns the reason why the build must not be cached, or an empty string.
  std::string finish(HeaderSet& headers) {
    note_shadowing_places();
    // A quoted name is looked for beside the header that tests it, which may have got the test from another's macro.
    std::set<fs::path> everywhere = header_folders_;
    everywhere.insert(search_folders_.begin(), search_folders_.end());
    everywhere.insert({"/usr/include", "/usr/local/include", tools_.root() / "include"});
    for (const fs::path& folder : everywhere) {
      for (const std::string& spelling : has_include_names_) {
        const fs::path path = folder / spelling;
        is_readable_file(path) ? static_cast<void>(add_file(path)) : static_cast<void>(absent_.insert(path));
      }
    }
    headers.files = std::move(files_);
    headers.absent.assign(absent_.begin(), absent_.end());
    return uncacheable_reason_;
  }

 private:
  /// Notes the names in a file's #include lines. `beside` is the file's directory, where the compiler looks first for a
  /// quoted name. It is empty for files whose directory need not be watched.
  void note_includes(std::string_view text, const fs::path& beside) {
    // Most headers have their includes at the top, so stopping after the last one saves most of the walk.
    std::size_t end = 0;
    for (std::size_t at = 0; (at = text.find("include", at)) != nowhere; ++at) end = text.find('\n', at);
    walk_source(text.substr(0, end), [&](const DirectiveLine& directive) {
      if (directive.keyword != "include" && directive.keyword != "include_next") return;
      const std::optional<std::string> name = literal_header_name(directive.rest);
      if (name) included_names_.insert(*name);
      if (beside.empty()) return;
      if (!name) {
        search_folders_.insert(beside);  // A macro may expand to any quoted name.
      } else if (directive.rest.starts_with('"') && !is_readable_file(beside / *name)) {
        absent_.insert(beside / *name);
      }
    });
  }

  /// Notes each place where a new file would be found instead of a header that was read.
  void note_shadowing_places() {
    std::set<std::string> spellings;
    for (const std::vector<std::string>& suffixes : suffixes_) {
      // If no #include spells a header out, a macro or a flag has named it, and could have used any of its suffixes.
      const auto is_spelled = [&](const std::string& suffix) { return included_names_.contains(suffix); };
      const bool unspelled = std::ranges::none_of(suffixes, is_spelled);
      for (const std::string& suffix : suffixes) {
        if (unspelled || is_spelled(suffix)) spellings.insert(suffix);
      }
    }
    for (const fs::path& folder : search_folders_) {
      for (const std::string& spelling : spellings) {
        if (const fs::path path = folder / spelling; !is_readable_file(path)) absent_.insert(path);
      }
    }
  }

  /// Maps a path in a dependency file back to the user's path. Returns an empty path for the scratch directory's own
  /// files, whose contents are part of the request.
  [[nodiscard]] fs::path resolve(std::string_view listed) const {
    for (const DirectoryLink& link : links_) {
      if (const std::string prefix = "links/" + link.name + "/"; listed.starts_with(prefix))
        return request_.directory / link.folder / listed.substr(prefix.size());
    }
    if (!listed.starts_with('/') || listed.starts_with(scratch_.native())) return {};
    const fs::path normal = fs::path(listed).lexically_normal();
    return belongs_to_toolchain(normal) && is_file(normal) ? normal : fs::path(listed);
  }

  [[nodiscard]] bool belongs_to_toolchain(const fs::path& path) const {
    const std::string normal = path.lexically_normal();
    return std::ranges::any_of(tools_.header_roots,
                               [&](const HeaderFolder& root) {
                                 return root.role == "nvcc" ? normal.starts_with(root.path.native() + "/")
                                                            : normal.starts_with((root.path / "include/").native()) ||
                                                                  normal.starts_with((root.path / "lib/").native());
                               }) ||
           normal.starts_with("/lib");
  }

  /// Records a file with its digest, and returns its text.
  std::string add_file(const fs::path& path) {
    try {
      std::string text = read_file(path, limits::source_bytes);
      struct stat status{};
      ::stat(path.c_str(), &status);
      // The file is hashed only after the build. If it has changed since the build began, nvcc may have read other
      // bytes.
      if (std::pair(status.st_ctim.tv_sec, status.st_ctim.tv_nsec) >=
          std::pair(build_start_.st_ctim.tv_sec, build_start_.st_ctim.tv_nsec)) {
        uncacheable_reason_ = path.native() + " changed during the compile";
      }
      const std::string hash = digest(text);
      files_.push_back({.path = path,
                        .digest = hash,
                        .stamp = file_stamp(status),
                        .real_path_checksum = checksum(fs::canonical(path).native()),
                        .gcc_identity = gcc_identity_of(hash, status)});
      return text;
    } catch (const std::exception& error) {
      uncacheable_reason_ = error.what();
      return {};
    }
  }

  /// Notes the names that `text` tests with `__has_include`, which dependency files do not list.
  void note_has_includes(std::string_view text) {
    for (std::size_t at = 0; (at = text.find("__has_include", at)) != std::string_view::npos; ++at) {
      const std::string_view rest = trim(text.substr(std::min(text.find_first_of("(\n", at), text.size() - 1), 4096));
      if (!rest.starts_with('(')) continue;
      if (const std::optional<std::string> name = literal_header_name(trim(rest.substr(1)))) {
        has_include_names_.insert(*name);
      } else {
        uncacheable_reason_ = "it gives __has_include a macro, and nvcc does not report which header that tested";
      }
    }
  }

  const Request& request_;
  const NvccTools& tools_;
  const fs::path& scratch_;
  const std::vector<DirectoryLink>& links_;
  struct stat build_start_{};  ///< Its ctime is when the build began, by the file system's clock.
  std::vector<HeaderFile> files_;
  std::set<fs::path> search_folders_;
  std::set<fs::path> header_folders_;  ///< The directories of the user's headers that were read.
  /// For each header, the names that it may have been included by.
  std::vector<std::vector<std::string>> suffixes_;
  std::set<std::string> included_names_;
  std::set<std::string> has_include_names_;
  std::set<std::string> absent_;
  std::string uncacheable_reason_;
};

}  // namespace

std::string find_dependencies(const Request& request, const NvccTools& tools, const fs::path& scratch,
                              const std::vector<DirectoryLink>& links, const HeaderSet& traced, HeaderSet& headers) {
  if (std::ranges::any_of(all_flags(request, tools), hides_dependencies))
    return "a flag names another source or a file of options, whose own dependencies nvcc does not report";
  const std::vector<std::string> read = parse_depfile(read_file_or_empty(scratch / NvccCommand::headers_depfile));
  if (read.empty()) return "nvcc did not say which headers it read";
  DependencyCollector collector(request, tools, scratch, links);
  for (const std::string& listed : read) collector.add_header(listed);
  for (const std::string& listed : parse_depfile(read_file_or_empty(scratch / NvccCommand::linker_depfile)))
    collector.add_linked(listed);
  collector.add_traced(traced);
  return collector.finish(headers);
}

}  // namespace preheat
