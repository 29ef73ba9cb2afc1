// Sources are written for nvcc, which declares much that NVRTC does not, and compiles host code. A request is first
// given to NVRTC as it is, so that whatever NVRTC takes gives the code that it always gave. Only if that fails are the
// errors read for signs of what the source takes for granted; the answer is its route, which is then remembered.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "cache/keys/header_set.hpp"

namespace preheat {

/// How a source is to be compiled. By default, that is by NVRTC with nothing added.
struct Route {
  /// Why it needs nvcc, with the line that shows it; empty if it does not.
  std::string nvcc_reason{};
  /// Those of our device headers that declare names which the source uses with no #include.
  std::set<std::string> implicit_headers{};
  bool int128 = false;
  /// It includes Thrust, Eigen or an old CUB. Those mention the host's library in code that no kernel calls, so they
  /// get stand-ins for it, which other sources must not see.
  bool hosted = false;
  /// It launches kernels from device code, so it is compiled as relocatable and linked with the device runtime.
  bool device_runtime = false;

  /// What NVRTC is given beyond the request's own flags.
  [[nodiscard]] std::vector<std::string> nvrtc_flags() const;

  friend bool operator==(const Route&, const Route&) = default;
};

/// What a route rests on. A later request that agrees in all of this would fail in the same way, and so can take the
/// route at once.
struct RouteEvidence {
  HeaderSet headers;              ///< What the failed compiles read and missed.
  std::set<std::string> names;    ///< Those that were undefined.
  std::set<std::string> lines;    ///< The lines of the source itself that were at fault, as `tokens_of` gives them.
  bool blames_any_macro = false;  ///< The errors were of no known kind, so any macro may have caused them.
  /// The errors may depend on anything in the request, as those of an instantiation do, so no other can share the
  /// route.
  bool blames_whole_request = false;
};

/// The text without comments and literals, and with one space after each token.
std::string tokens_of(std::string_view text);

}  // namespace preheat
