#include "cache/store/cache_entry.hpp"

#include <algorithm>

#include "cache/store/envelope.hpp"
#include "util/fail.hpp"
#include "util/fields.hpp"
#include "util/hash.hpp"

namespace preheat {
namespace {

// This is enough to switch among branches and to undo a run of edits. More would slow every hit, which decompresses all
// versions.
constexpr std::size_t max_entry_versions = 16;
constexpr std::uint64_t max_entry_bytes = 64 << 20;

}  // namespace

CacheEntry CacheEntry::decode(std::string_view key, std::string_view bytes) {
  const std::string payload = unwrap(key, bytes);
  CacheEntry entry;
  for (const Field& field : parse_fields(payload)) {
    if (field.label == "key") entry.fields = field.value;
    if (field.label == "manifest") entry.versions.push_back({std::string(field.value), {}});
    if (field.label == "artifact" && !entry.versions.empty()) entry.versions.back().artifact = field.value;
    if (entry.versions.size() > max_entry_versions) reject("it holds too many versions");
  }
  if (digest(entry.fields) != key) reject("it belongs to another key");
  return entry;
}

std::string CacheEntry::encode() const {
  Fields payload;
  payload.add("key", fields);
  for (const Version& version : versions) payload.add("manifest", version.manifest).add("artifact", version.artifact);
  return wrap(digest(fields), payload.text());
}

void CacheEntry::merge_older(CacheEntry older) {
  std::uint64_t bytes = 0;
  for (const Version& version : versions) bytes += version.artifact.size();
  for (Version& version : older.versions) {
    if (std::ranges::count(versions, version.manifest, &Version::manifest) != 0) continue;
    bytes += version.artifact.size() + version.manifest.size();
    if (versions.size() == max_entry_versions || bytes > max_entry_bytes) break;
    versions.push_back(std::move(version));
  }
}

}  // namespace preheat
