// A result on its way into a pack.
#pragma once

#include <string>
#include <string_view>

#include "cache/artifact/artifact.hpp"
#include "cache/keys/roots.hpp"
#include "util/fields.hpp"

namespace preheat {

/// One build of one request, for one target, in the form that a pack stores. It holds no absolute path.
struct PackImage {
  /// `contents` has the log that `Roots::abstract_log` gives. Of the user's roots, only the way down from a folder
  /// around `anchor` is kept.
  static PackImage of(const Fields& request_key, const Roots& roots, std::string_view manifest,
                      Artifact::Contents contents, const fs::path& anchor);

  /// Under `pack capture`, child processes hand their images over as files in this form.
  [[nodiscard]] std::string encode() const;
  static PackImage decode(std::string_view bytes);

  std::string fields;  ///< The fields of the request key.
  Artifact::Contents contents;
  /// What `pack verify` checks: fields "root", each "LABEL PATH", and then the headers of a manifest
  /// (cache/keys/manifest.hpp). A header under another root than those or the toolchain's cannot be found again.
  std::string headers;
};

}  // namespace preheat
