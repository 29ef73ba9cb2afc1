#pragma once

#include <string>
#include <string_view>

#include "cache/artifact/artifact.hpp"
#include "cache/keys/roots.hpp"

namespace preheat {

/// One build of one request, as it goes into a pack.
struct PackImage {
  /// `contents` has an abstract log. Of the user's roots, only the way from a folder around `anchor` is kept.
  static PackImage of(const Request& request, const Roots& roots, std::string_view manifest,
                      Artifact::Contents contents, const fs::path& anchor);

  /// For a capture's spool.
  [[nodiscard]] std::string encode() const;
  static PackImage decode(std::string_view bytes);

  std::string fields;  ///< Of the request key.
  Artifact::Contents contents;
  /// For `pack verify`: fields "root", each "LABEL PATH", then the headers of a manifest (cache/keys/manifest.hpp). One
  /// under another root than those or the toolchain's cannot be found again.
  std::string headers;
};

}  // namespace preheat
