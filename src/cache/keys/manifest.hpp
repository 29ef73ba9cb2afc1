// A manifest lists the headers that a compile read and the places where it looked and found none, in terms that hold
// for any copy of the tree. A cached result is served only while its manifest holds, as in ccache's direct mode. Unlike
// ccache's, it records the failed look-ups too, so that a new header which shadows an old one is a miss.
//
// It is a list of fields (util/fields.hpp):
//
//   ROOT   "-PATH"               Nothing was found there. With a final slash, PATH is a missing directory.
//   ROOT   "DIGEST TWIN PATH"    A header was read. TWIN says which headers with equal bytes were one file to
//                                `#pragma once` (see `TwinLabels`). It is 0 for a header that has no equal.
//   tie    "KIND DIGEST"         The output holds paths of this kind, or the files' times, so those must be the same.
//
// ROOT is a root's label (cache/keys/roots.hpp), or "/".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cache/artifact/artifact.hpp"
#include "cache/keys/header_set.hpp"
#include "cache/keys/roots.hpp"
#include "util/fields.hpp"

namespace preheat {

/// One header of a manifest, as views into its field.
struct ManifestHeader {
  static ManifestHeader parse(const Field& field);

  std::string_view path;
  std::string_view digest;  ///< Empty if nothing was found at the path.
  std::string_view twin;
};

/// Holds, for each field of a manifest, the `file_stamp` under which its header was last found to be right, or 0. A
/// header that still has its stamp need not be read again.
using Stamps = std::vector<std::uint64_t>;

struct Manifest {
  std::string text;
  Stamps stamps;
  std::string uncacheable_reason;  ///< Why the result must not be reused, such as a use of __TIME__. Usually empty.
};

/// What a compiler was seen to take from outside its request.
struct FileAccesses {
  HeaderSet headers;
  /// If this is set, only the in-memory headers that were read are searched for macros such as __TIME__. Some programs
  /// offer a hundred megabytes of them.
  bool search_only_read_headers = false;
  /// The compiler saw the files' true modification times, which it copies into line tables.
  bool saw_file_times = false;
};

/// Describes the compile of `request` that made `result`.
Manifest make_manifest(const Request& request, const Roots& roots, const FileAccesses& accesses,
                       const Artifact::Contents& result);
/// Returns the value of a "tie" field, for a manifest of `headers` that is written elsewhere. `kind` may be a root's
/// label.
std::string make_tie(std::string_view kind, std::string_view headers, const Roots& roots);
/// Describes only the headers that a compile read and missed, whatever it made of them.
Manifest list_headers(const Request& request, const Roots& roots, const HeaderSet& headers);

/// Says in words the first way in which `manifest` does not hold under `roots`, and returns an empty text if it holds.
/// It brings `stamps` up to date, and throws if the manifest is malformed.
std::string find_change(std::string_view manifest, const Roots& roots, Stamps& stamps);

}  // namespace preheat
