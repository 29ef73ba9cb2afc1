#include "compile/nvcc/dropin/checkout.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "compile/nvcc/steps/stretches.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// No path of a command starts with this, since such a command goes to nvcc untouched.
constexpr char root_mark = '\n';

bool lies_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

bool names_folders(const Flag& flag) { return flag.is("--include-path") || flag.is("--system-include"); }
bool names_source(const Flag& flag) { return flag.spec == nullptr && !flag.words.front().starts_with('-'); }

/// Returns the label that `Roots` gives the root with this index, after the working directory's "I0".
std::string root_label(std::size_t index) { return fmt::format("I{}", index + 1); }

}  // namespace

Checkout::Checkout(const NvccCommandLine& command) {
  std::vector<std::string> folders;
  for (const Flag& flag : command.flags) {
    if (names_source(flag)) folders.push_back(flag.words.front().substr(0, flag.words.front().rfind('/')));
    if (names_folders(flag)) std::ranges::copy(split_at_commas(flag.value), std::back_inserter(folders));
  }
  // The compilers search these by themselves, so what is in them does not move with a flag that names them.
  const std::array<std::string, 5> fixed{"/usr/include", "/usr/local/include", "/usr/lib/gcc", command.toolkit(),
                                         command.nvcc.parent_path().parent_path()};
  const std::string host = command.host_compiler.parent_path().parent_path();
  for (std::string& folder : folders) folder.erase(folder.find_last_not_of('/') + 1);
  std::erase_if(folders, [&](const std::string& folder) {
    const auto overlaps = [&](const std::string& other) {
      return other.size() > 1 && (lies_within(folder, other) || lies_within(other, folder));
    };
    return !folder.starts_with('/') || folder.find_first_of("$`\"\\") != nowhere ||
           std::ranges::any_of(fixed, overlaps) || (host != "/usr" && overlaps(host));
  });
  for (const std::string& folder : folders) {
    const auto holds_it = [&](const std::string& other) { return other != folder && lies_within(folder, other); };
    if (std::ranges::none_of(folders, holds_it) && root_of(folder) == roots_.size()) roots_.push_back(folder);
  }

  for (const Flag& flag : command.flags) {
    if (names_source(flag)) {
      key_words_.push_back(abstract(flag.words.front()));
    } else if (names_folders(flag) || flag.is("--pre-include")) {
      for (const std::string& path : split_at_commas(flag.value))
        key_words_.push_back(fmt::format("{}={}", flag.spec->name, abstract(path)));
    } else if (!flag.is("--output-file") && !flag.is("--dependency-output") && !flag.is("--dependency-target-name")) {
      key_words_.insert(key_words_.end(), flag.words.begin(), flag.words.end());
    }
  }
}

std::vector<fs::path> Checkout::include_dirs() const {
  std::vector<fs::path> folders{""};
  folders.insert(folders.end(), roots_.begin(), roots_.end());
  return folders;
}

std::size_t Checkout::root_of(std::string_view path) const {
  const auto found = std::ranges::find_if(roots_, [&](const std::string& root) { return lies_within(path, root); });
  return static_cast<std::size_t>(found - roots_.begin());
}

std::string Checkout::abstract(std::string_view path) const {
  const std::size_t root = root_of(path);
  if (root == roots_.size()) return std::string(path);
  return fmt::format("{0}{1}{0}{2}", root_mark, root, path.substr(roots_[root].size()));
}

std::string Checkout::concrete(std::string_view path) const {
  if (!path.starts_with(root_mark)) return std::string(path);
  const std::vector<std::string_view> parts = split(path, root_mark);
  const std::uint64_t root = parse_unsigned(parts[1]).value_or(roots_.size());
  if (parts.size() != 3 || root >= roots_.size()) reject("a stored path lies under no known root");
  return roots_[root] + std::string(parts[2]);
}

void Checkout::tie_roots_in(std::string_view text, std::set<std::string>& ties) const {
  for (std::size_t i = 0; i < roots_.size(); ++i) {
    if (code_holds_text(text, roots_[i])) ties.insert(root_label(i));
  }
}

void Checkout::tie_all(std::set<std::string>& ties) const {
  ties.insert("directory");
  for (std::size_t i = 0; i < roots_.size(); ++i) ties.insert(root_label(i));
}

Manifest Checkout::make_manifest(const HeaderFacts& facts, std::set<std::string> ties, const Roots& roots) const {
  // A file that is reached by a spelled-out path stays where it is when its root moves.
  for (const std::string& text : facts.absolute_paths) tie_roots_in(text, ties);
  for (const std::string& word : key_words_) tie_roots_in(word, ties);
  for (const auto& [path, opened_as] : facts.opened_as) {
    const std::size_t root = root_of(path);
    if (root != root_of(opened_as) || !path.starts_with('/')) tie_all(ties);
  }

  std::map<std::string, const HeaderFile*> files;
  std::map<std::string, std::set<std::string>> paths_by_digest;
  for (const HeaderFile& file : facts.headers.files) {
    files.emplace(file.path, &file);
    paths_by_digest[file.digest].insert(file.path);
  }
  for (const std::string& path : facts.headers.absent) files.emplace(path, nullptr);

  Manifest manifest{{}, {}, facts.uncacheable_reason};
  Fields fields;
  TwinLabels twins;
  for (const auto& [path, file] : files) {
    const std::size_t root = root_of(path);
    const bool is_rooted = root < roots_.size();
    const char* unrooted = path.starts_with('/') ? "/" : "I0";
    const std::size_t above = is_rooted ? roots_[root].size() + 1 : static_cast<std::size_t>(path.starts_with('/'));
    std::string value = "-";
    if (file != nullptr) {
      const bool has_twin = paths_by_digest[file->digest].size() > 1;
      const std::string twin = has_twin ? twins.label_of(*file, {0, file->identity}) : "0";
      value = fmt::format("{} {} ", file->digest, twin);
    }
    fields.add(is_rooted ? root_label(root) : unrooted, value + path.substr(std::min(above, path.size())));
    manifest.stamps.push_back(file != nullptr ? file->stamp : 0);
  }
  Fields tied;
  for (const std::string& kind : ties) tied.add("tie", make_tie(kind, fields.text(), roots));
  manifest.text = tied.text() + fields.text();
  manifest.stamps.insert(manifest.stamps.begin(), ties.size(), 0);
  return manifest;
}

}  // namespace preheat
