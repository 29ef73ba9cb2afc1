// The value that a cache stores under a build key. The key does not cover the headers, since only a compile can tell
// which are read. So, like a manifest in ccache's direct mode, an entry lists several states of the headers, each with
// the artifact that it gave. It is stored as a list of fields (util/fields.hpp) in an envelope:
//
//   key        the fields of which the build key is the digest, for `preheat explain`
//   manifest   one state of the headers (cache/keys/manifest.hpp)
//   artifact   the result for the manifest before it
//
// The last two repeat for each version, the newest first.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace preheat {

struct CacheEntry {
  struct Version {
    std::string manifest;
    std::string artifact;
  };

  /// Throws unless `bytes` are an undamaged entry for this key.
  static CacheEntry decode(std::string_view key, std::string_view bytes);
  [[nodiscard]] std::string encode() const;

  /// Appends the versions of `older` whose manifests this entry lacks, up to the limits on their number and size.
  void merge_older(CacheEntry older);

  std::string fields;  ///< The fields of the build key.
  std::vector<Version> versions;
  std::string wrapped{};  ///< The envelope that it was decoded from, if the reader kept that.
};

}  // namespace preheat
