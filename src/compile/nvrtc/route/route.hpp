// A *route* says how to compile a source that NVRTC rejects as it stands: with which additions, or else with nvcc.
//
// Most sources are written for nvcc, which declares much that NVRTC does not and also compiles host code. Adding those
// declarations to every compile would be slow, and would break sources that declare the same names. So a request goes
// to NVRTC unchanged first, and the files of this folder deal with the ones that fail:
//
//   forecast.hpp      spots plain host code in the text, to skip an NVRTC compile that is sure to fail
//   router.hpp        reads the errors of a failed compile, and proposes the next route to try
//   route_memory.hpp  stores the route, so that later variants of the source take it at once
#pragma once

#include <set>
#include <string>
#include <vector>

#include "cache/keys/header_set.hpp"

namespace preheat {

/// How a source is to be compiled. The default is NVRTC with nothing added.
struct Route {
  /// Why the source needs nvcc, with the file and line that show it. If this is empty, NVRTC compiles the source.
  std::string nvcc_reason{};
  /// Embedded device headers to pre-include, because the source uses their names with no #include.
  std::set<std::string> implicit_headers{};
  bool int128 = false;  ///< The source uses `__int128`, which NVRTC accepts only with a flag.
  /// The source includes Thrust, Eigen or an old CUB. Those mention the host's standard library in code that no kernel
  /// calls, so they get stand-in headers for it, which other sources must not see.
  bool hosted = false;
  /// The source launches kernels from device code, so it is compiled as relocatable and linked with the device runtime.
  bool device_runtime = false;

  /// Returns the flags that this route adds to the request's own.
  [[nodiscard]] std::vector<std::string> nvrtc_flags() const;

  friend bool operator==(const Route&, const Route&) = default;
};

/// The parts of a request that made its compile fail. A later request that agrees in all of them would fail in the same
/// way, and so can take the same route without trying.
struct RouteEvidence {
  HeaderSet headers;              ///< The files that the failed compiles read or missed.
  std::set<std::string> names;    ///< The names that were undefined.
  std::set<std::string> lines;    ///< The main source's lines that had errors, as `tokens_of` gives them.
  bool blames_any_macro = false;  ///< The errors were of no known kind, so any macro may have caused them.
  /// The errors may depend on anything in the request, as those in a template instantiation do. Only an identical
  /// request may reuse the route.
  bool blames_whole_request = false;
};

/// Returns `text` without comments and string literals and with one space after each token, so that code can be
/// compared regardless of its layout.
std::string tokens_of(std::string_view text);

}  // namespace preheat
