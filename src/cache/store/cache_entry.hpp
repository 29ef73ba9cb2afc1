// What a cache holds under a build key, as fields in an envelope:
//
//   key        the build key's own fields, for `explain`
//   manifest   then its artifact; one such pair for each state of the headers, the newest first
//   artifact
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

  /// Throws unless `bytes` are a whole entry of this key.
  static CacheEntry decode(std::string_view key, std::string_view bytes);
  [[nodiscard]] std::string encode() const;

  /// Adds what `older` has and this lacks, as far as there is room.
  void keep_from(CacheEntry older);

  std::string fields;
  std::vector<Version> versions;
  std::string wrapped{};  ///< The bytes that it was read from, if the reader kept them.
};

}  // namespace preheat
