#include "cache/keys/manifest.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "cache/keys/mentions.hpp"
#include "cuda/toolchain/flag_queries.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

constexpr std::size_t digest_size = 64;

/// Digests one kind of path that an output may hold beyond the source's file name: that name in full, the folders of
/// the user's headers, those of the toolchain's, the working directory, or the one root that it names.
std::string tie_digest(std::string_view kind, const Roots& roots) {
  Fields paths;
  if (kind == "name") paths.add("name", roots.source_name());
  if (kind == "directory") paths.add("directory", roots.directory());
  for (const Root& root : roots.all()) {
    if (kind == root.label) paths.add("root", root.absolute);
    if (kind == (root.is_users ? "headers" : "toolchain")) paths.add(root.label, root.spelled);
  }
  return paths.digest();
}

/// Digests the modification times and sizes that line tables hold: those of the headers, and of the source too if a
/// file has its name.
std::string times_digest(const std::vector<Field>& manifest, const Roots& roots) {
  Fields times;
  const auto add = [&](const std::string& path) {
    struct stat status{};
    ::stat(path.c_str(), &status);
    times.add("file", fmt::format("{} {}", status.st_mtime, status.st_size));
  };
  add(roots.absolute(roots.source_name()));
  for (const Field& field : manifest) {
    if (field.label == "tie" || field.value.starts_with('-')) continue;
    const Root* root = roots.find(field.label);
    add((root != nullptr ? root->absolute : "/") + std::string(ManifestHeader::parse(field).path));
  }
  return times.digest();
}

/// Tells whether code holds `text`. PTX spells a string as a list of numbers, so that form is looked for too.
bool holds_text(std::string_view code, bool has_ptx, std::string_view text) {
  std::string numbers;
  for (const char c : text) numbers += fmt::format("{}{}", numbers.empty() ? "" : ", ", static_cast<unsigned char>(c));
  return contains(code, text) || (has_ptx && contains(code, numbers));
}

/// Finds the folders of NVIDIA's and CuPy's libraries under the user's roots, where a project or a client may have
/// copies. Taken for the user's own headers, they would all be searched after each compile, and their mentions of
/// `__FILE__` would tie each result to a name that some clients never use twice.
std::vector<std::string> library_folders(const Roots& roots, const HeaderSet& headers) {
  std::vector<std::string> folders;
  for (const Root& root : roots.all()) {
    if (!root.is_users || headers.files.empty()) continue;
    for (const std::string_view header : {"cub/cub.cuh", "cuda/std/type_traits", "nv/target", "thrust/version.h",
                                          "cutlass/cutlass.h", "cute/config.hpp", "cupy/carray.cuh"}) {
      if (is_file(root.absolute + std::string(header)))
        folders.push_back(root.absolute + std::string(header.substr(0, header.find('/') + 1)));
    }
  }
  return folders;
}

/// Sorts a compile's files under their roots, and works out which paths may have reached its output.
class ManifestBuilder {
 public:
  ManifestBuilder(const Request& request, const Roots& roots, const HeaderSet& headers, bool search_only_read_headers)
      : request_(request), roots_(roots), mentions_(request, search_only_read_headers ? &headers.in_memory : nullptr) {
    const std::vector<std::string> libraries = library_folders(roots, headers);
    for (const HeaderFile& file : headers.files) {
      const std::string path = roots.absolute(file.path);
      const auto holders = roots.holding(path);
      const auto library = std::ranges::find_if(libraries, [&](const std::string& it) { return path.starts_with(it); });
      if (library != libraries.end()) {
        libraries_read_.insert(fs::path(*library).parent_path().filename().native() + '/');
      } else if (holders.empty() || holders[0]->is_users) {
        mentions_.add_file(path);
        users_files_.push_back(fs::path(path).filename());
      }
      files_.emplace(path, &file);
      ++copies_[file.digest];
    }
    for (const std::string& path : headers.absent) files_.emplace(roots.absolute(path), nullptr);
    for (const auto& [path, file] : files_) list(path, file);
  }

  /// With no `output`, there is nothing that paths or times could have reached.
  Manifest finish(const Artifact::Contents* output, bool saw_file_times) {
    Manifest result;
    Fields manifest;
    for (const char* kind : output != nullptr ? ties(*output) : std::vector<const char*>()) {
      manifest.add("tie", make_tie(kind, {}, roots_));
      result.stamps.push_back(0);
    }
    TwinLabels twins;
    for (const auto& [place, file] : listed_) {
      const auto& [toolchains, label, path] = place;
      result.stamps.push_back(file != nullptr ? file->stamp : 0);
      if (file == nullptr) {
        manifest.add(label, "-" + path);
      } else {
        std::string twin = "0";
        if (copies_[file->digest] > 1) {
          const std::string found = roots_.absolute(file->path);
          twin = twins.label_of(*file, identity_at(found));
          if (is_relinked(*file, found)) result.uncacheable_reason = found + " changed during the compile";
        }
        manifest.add(label, fmt::format("{} {} {}", file->digest, twin, path));
      }
    }
    if (saw_file_times && has_line_tables(request_)) {
      manifest.add("tie", "times " + times_digest(parse_fields(manifest.text()), roots_));
      result.stamps.push_back(0);
    }
    result.text = manifest.text();
    if (!mentions_.time_macro().empty()) result.uncacheable_reason = "it uses " + mentions_.time_macro();
    return result;
  }

 private:
  // Where roots nest, the path alone does not show which one the search went by. So every reading must hold. The
  // toolchain and the working directory move apart from a tree, so across those a reading counts only if some directive
  // may spell the way.
  void list(const std::string& path, const HeaderFile* file) {
    const std::vector<const Root*> holders = roots_.holding(path);
    bool literal = holders.empty();
    for (const Root* holder : holders) {
      const Root& root = *holder;
      const Root& innermost = *holders[0];
      const bool one_tree = root.is_users && innermost.is_users && root.label != "cwd";
      if (!one_tree && root.absolute != innermost.absolute && !mentions_.may_include_from(innermost.absolute)) continue;
      listed_[{!root.is_users, root.label, path.substr(root.absolute.size())}] = file;

      literal = literal || (root.absolute != "/" && mentions_.contains_path(root.absolute));
    }
    if (literal) listed_[{false, "/", path.substr(1)}] = file;
    // The compiler may have rewritten a root's path, and then nothing shows which root it was.
    unexplained_ = unexplained_ || (holders.empty() && !mentions_.contains_path(path.substr(0, path.rfind('/') + 1)));
  }

  /// Returns the kinds of path that may have reached the output, through __FILE__, `assert` or line tables. Tying every
  /// result to its paths would be safe too, but then no result would survive a move of the tree.
  [[nodiscard]] std::vector<const char*> ties(const Artifact::Contents& output) const {
    if (unexplained_ || has_line_tables(request_)) return {"name", "headers", "toolchain", "directory"};
    std::string code = output.code;
    for (const auto& other : output.other_code) code += other.second;
    const bool has_ptx = output.emit == Emit::ptx || !output.other_code.empty();
    const auto in_code = [&](const std::string& text) { return holds_text(code, has_ptx, text); };
    const bool opaque = request_.emit == Emit::ltoir;  // It is compressed, and holds the source's name.
    const bool users = mentions_.file_macro() ||
                       ((opaque || request_.emit == Emit::library) && mentions_.assertion()) ||
                       in_code(fs::path(request_.name).filename()) || std::ranges::any_of(users_files_, in_code);
    std::vector<const char*> kinds;
    if (users || opaque) kinds.push_back("name");
    if (users || (opaque && !libraries_read_.empty()) || std::ranges::any_of(libraries_read_, in_code))
      kinds.push_back("headers");
    if ((opaque && users_files_.size() < copies_.size()) ||
        std::ranges::any_of(roots_.all(), [&](const Root& root) { return !root.is_users && in_code(root.spelled); })) {
      kinds.push_back("toolchain");
    }
    return kinds;
  }

  const Request& request_;
  const Roots& roots_;
  Mentions mentions_;
  std::map<std::string, const HeaderFile*> files_;
  std::map<std::string, int> copies_;
  std::vector<std::string> users_files_;
  std::set<std::string> libraries_read_;  ///< Such as "cub/", as any path of one of its headers holds.
  /// The user's come first, since they are the likelier to change.
  std::map<std::tuple<bool, std::string, std::string>, const HeaderFile*> listed_;
  bool unexplained_ = false;  ///< Some path lies under no root, and no directive spells it.
};

/// Says why a tie no longer holds, and returns null if it does.
const char* find_broken_tie(std::string_view tie, const std::vector<Field>& manifest, const Roots& roots) {
  const std::string_view kind = tie.substr(0, tie.find(' '));
  if (tie.ends_with(kind == "times" ? times_digest(manifest, roots) : tie_digest(kind, roots))) return nullptr;
  return kind == "times"
             ? "the times of files reach the line information, and they differ"
             : "paths reach the output (as by __FILE__, assert, line information or LTO-IR), and they differ";
}

}  // namespace

ManifestHeader ManifestHeader::parse(const Field& field) {
  const std::string_view value = field.value;
  if (value.starts_with('-')) return {value.substr(1), {}, {}};
  const std::size_t space = value.find(' ', digest_size + 1);
  if (space == std::string_view::npos) reject("a header's record is malformed");
  return {value.substr(space + 1), value.substr(0, digest_size),
          value.substr(digest_size + 1, space - digest_size - 1)};
}

Manifest make_manifest(const Request& request, const Roots& roots, const FileAccesses& accesses,
                       const Artifact::Contents& result) {
  return ManifestBuilder(request, roots, accesses.headers, accesses.search_only_read_headers)
      .finish(&result, accesses.saw_file_times);
}

std::string make_tie(std::string_view kind, std::string_view headers, const Roots& roots) {
  return fmt::format("{} {}", kind,
                     kind == "times" ? times_digest(parse_fields(headers), roots) : tie_digest(kind, roots));
}

Manifest list_headers(const Request& request, const Roots& roots, const HeaderSet& headers) {
  return ManifestBuilder(request, roots, headers, false).finish(nullptr, false);
}

std::string find_change(std::string_view manifest, const Roots& roots, Stamps& stamps) {
  const std::vector<Field> fields = parse_fields(manifest);
  stamps.resize(fields.size());
  Twins twins;
  std::string path;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const Field& field = fields[i];
    if (field.label == "tie") {
      if (const char* change = find_broken_tie(field.value, fields, roots)) return change;
      continue;
    }
    const Root* root = roots.find(field.label);
    if (root == nullptr && field.label != "/") reject("a header lies under no known root");
    const ManifestHeader header = ManifestHeader::parse(field);
    path.assign(root != nullptr ? std::string_view(root->absolute) : "/").append(header.path);
    if (header.digest.empty()) {
      if (has_appeared(path)) return path + " is new, and would be found first";
    } else if (!has_digest(path, header.digest, stamps[i]) ||
               (header.twin != "0" && !twins.agree(header.twin, header.digest, path))) {
      return path + (is_file(path) ? " changed" : " is gone");
    }
  }
  return {};
}

}  // namespace preheat
