#include "cache/pack/pack_audit.hpp"

#include <algorithm>

#include "cache/keys/manifest.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"

namespace preheat {
namespace {

/// These two bound the search for a tree, since a root may be as large as a home directory.
constexpr int search_depth = 3;
constexpr std::size_t max_tree_candidates = 5000;

/// Returns `top / relative`, or an empty path if that would lead outside `top`.
fs::path join_within(const fs::path& top, const fs::path& relative) {
  const fs::path normal = relative.lexically_normal();
  return top.empty() || normal.empty() || normal.is_absolute() || *normal.begin() == ".." ? fs::path() : top / normal;
}

bool is_source(const fs::path& path, std::string_view expected) {
  try {
    return is_file(path) && digest(Request::from_file(path).source) == expected;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

const std::vector<fs::path>& PackAudit::candidates() {
  if (!candidates_.empty()) return candidates_;
  candidates_ = search_roots_;
  std::size_t next = 0;
  for (int depth = 0; depth < search_depth; ++depth) {
    for (const std::size_t end = candidates_.size(); next < end && candidates_.size() < max_tree_candidates; ++next) {
      const fs::path parent = candidates_[next];
      for (const std::string& name : list_directory(parent)) {
        std::error_code ignored;
        if (!name.starts_with('.') && fs::is_directory(fs::symlink_status(parent / name, ignored)))
          candidates_.push_back(parent / name);
      }
    }
  }
  return candidates_;
}

fs::path PackAudit::find_tree(const PackImage& image, const Folders& roots) {
  const std::vector<Field> request = parse_fields(image.fields);
  if (const auto folder = roots.find("source"); folder != roots.end()) {
    for (const fs::path& top : candidates()) {
      if (is_source(join_within(top, folder->second / value_of(request, "file")), value_of(request, "source")))
        return top;
    }
  }
  if (!roots_are_explicit_) return {};
  // The source may have been given as a string, or may have changed since. Look for one of its headers instead.
  for (const Field& field : parse_fields(image.headers)) {
    const auto folder = roots.find(field.label);
    if (folder == roots.end() || ManifestHeader::parse(field).digest.empty()) continue;
    for (const fs::path& top : search_roots_) {
      if (is_file(join_within(top, folder->second / ManifestHeader::parse(field).path))) return top;
    }
  }
  return {};
}

PackAudit::Verdict PackAudit::compare(const std::string& headers, const Folders& roots, const fs::path& tree) const {
  Verdict verdict;
  for (const Field& field : parse_fields(headers)) {
    if (field.label == "root") continue;
    const ManifestHeader header = ManifestHeader::parse(field);
    fs::path path;
    if (const auto folder = roots.find(field.label); folder != roots.end()) {
      path = join_within(tree, folder->second / header.path);
    } else if (const auto part = std::ranges::find(toolchain_, field.label, &HeaderFolder::role);
               part != toolchain_.end()) {
      path = join_within(part->path, header.path);
    }
    std::uint64_t stamp = 0;
    if (header.digest.empty()) {
      if (is_readable_file(path)) return {State::outdated, path.native() + " is new, and would be found first"};
    } else if (path.empty()) {
      if (verdict.detail.empty()) verdict = {State::unchecked, fmt::format("{} is not at hand", header.path)};
    } else if (!has_digest(path, header.digest, stamp)) {
      return {State::outdated, path.native() + (is_file(path) ? " changed" : " is gone")};
    }
  }
  return verdict;
}

PackAudit::Verdict PackAudit::check(const PackImage& image) {
  const std::vector<Field> request = parse_fields(image.fields);
  const std::string memo_key = Fields()
                                   .add("file", value_of(request, "file"))
                                   .add("source", value_of(request, "source"))
                                   .add("headers", image.headers)
                                   .digest();
  if (const auto known = verdicts_.find(memo_key); known != verdicts_.end()) return known->second;
  Folders roots;
  for (const Field& field : parse_fields(image.headers)) {
    const std::size_t space = field.value.find(' ');
    if (field.label == "root") roots.emplace(field.value.substr(0, space), field.value.substr(space + 1));
  }
  const fs::path tree = find_tree(image, roots);
  if (!tree.empty()) trees_.insert(tree);
  return verdicts_[memo_key] = compare(image.headers, roots, tree);
}

}  // namespace preheat
