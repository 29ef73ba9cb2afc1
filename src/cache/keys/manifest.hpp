// A manifest says what a compile learned from outside its request, in terms that hold for any copy of the tree. It is
// a list of fields (util/fields.hpp):
//
//   ROOT   "-PATH"               nothing was found there
//   ROOT   "DIGEST TWIN PATH"    a header. Among those with equal bytes, TWIN tells which were one file; else it is 0.
//   tie    "KIND DIGEST"         the output holds paths of this kind, or the files' times, which must be the same
//
// ROOT is a root's label, or "/".
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cache/keys/header_set.hpp"
#include "cache/keys/roots.hpp"
#include "util/fields.hpp"

namespace preheat {

/// A header of a manifest.
struct Listed {
  static Listed parse(const Field& field);

  std::string_view path;
  std::string_view digest;  ///< Empty if it was absent.
  std::string_view twin;
};

/// For each field of a manifest, the `file_stamp` under which its header was last found to be right; 0 for none.
using Stamps = std::vector<std::uint64_t>;

struct Survey {
  std::string manifest;
  Stamps stamps;
  std::string obstacle;  ///< Why the result must not be reused; empty if it may.
};

/// Describes the compile of `request` that read `headers` and made `code`.
Survey survey(const Request& request, const Roots& roots, const HeaderSet& headers, std::string_view code);

/// Just the headers that a compile read and missed, whatever it made of them.
Survey list_headers(const Request& request, const Roots& roots, const HeaderSet& headers);

/// In words, the first way in which `manifest` does not hold for this request; empty if it holds. It brings `stamps` up
/// to date, and throws if the manifest is malformed.
std::string find_change(std::string_view manifest, const Request& request, const Roots& roots, Stamps& stamps);

}  // namespace preheat
