#include "cache/pack/pack_image.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "cache/artifact/artifact_format.hpp"
#include "cache/keys/manifest.hpp"
#include "cache/store/envelope.hpp"

namespace preheat {
namespace {

fs::path common_ancestor(const fs::path& a, const fs::path& b) {
  fs::path common;
  for (auto x = a.begin(), y = b.begin(); x != a.end() && y != b.end() && *x == *y; ++x, ++y) common /= *x;
  return common;
}

fs::path folder_of(const Root& root) { return fs::path(root.absolute).lexically_normal().parent_path(); }

/// Tells whether two paths lie in one project. Sharing only /home or /opt does not count.
bool in_one_tree(const fs::path& anchor, const fs::path& path) {
  const fs::path common = common_ancestor(anchor, path);
  return std::distance(common.begin(), common.end()) >= (common == anchor ? 2 : 3);
}

/// Returns the user's roots that belong to the anchor's tree, as paths down from the top of that tree.
std::map<std::string, fs::path> relative_roots(const Roots& roots, fs::path anchor) {
  if (const fs::path source = folder_of(roots.all().front()); !in_one_tree(anchor, source)) anchor = source;
  std::map<std::string, fs::path> near;
  fs::path top = anchor;
  for (const Root& root : roots.all()) {
    const fs::path path = folder_of(root);
    if (!root.is_users || !in_one_tree(anchor, path)) continue;
    near[root.label] = path;
    top = common_ancestor(top, path);
  }
  for (auto& root : near) root.second = root.second.lexically_relative(top);
  return near;
}

}  // namespace

PackImage PackImage::of(const Fields& request_key, const Roots& roots, std::string_view manifest,
                        Artifact::Contents contents, const fs::path& anchor) {
  const auto near = relative_roots(roots, anchor);
  Fields headers;
  for (const auto& [label, path] : near) headers.add("root", fmt::format("{} {}", label, path.native()));
  for (const Field& field : parse_fields(manifest)) {
    if (field.label == "tie") continue;
    const ManifestHeader header = ManifestHeader::parse(field);
    if (field.label == "/") {
      if (!header.digest.empty())
        headers.add("/", fmt::format("{} 0 {}", header.digest, fs::path(header.path).filename().native()));
    } else if (!header.digest.empty() || near.contains(std::string(field.label))) {
      headers.add(field.label, field.value);
    }
  }
  return {request_key.text(), std::move(contents), headers.text()};
}

std::string PackImage::encode() const {
  return wrap("image",
              Fields().add("key", fields).add("headers", headers).add("artifact", encode_artifact(contents)).text());
}

PackImage PackImage::decode(std::string_view bytes) {
  const std::string payload = unwrap("image", bytes);
  const std::vector<Field> parts = parse_fields(payload);
  return {std::string(value_of(parts, "key")), decode_artifact(value_of(parts, "artifact")),
          std::string(value_of(parts, "headers"))};
}

}  // namespace preheat
