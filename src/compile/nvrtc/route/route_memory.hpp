#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cache/keys/roots.hpp"
#include "cache/store/disk_store.hpp"
#include "cache/store/memory_store.hpp"
#include "compile/nvrtc/route/route.hpp"
#include "util/config.hpp"

namespace preheat {

/// A route and what it rests on, ready to be stored under each of its keys.
struct RouteNote {
  /// `compiler` tells NVRTC's build from others.
  RouteNote(const Request& request, const Roots& roots, std::string_view compiler, const Route& route,
            const RouteEvidence& evidence);

  std::vector<std::string> keys;
  std::string text;
};

/// Remembers routes, across processes, so that only the first variant of a source pays for a failed compile.
///
/// A route must not outlive its reason, or the result of a request would depend on what was compiled before it. So a
/// note serves only a request that has the same options and directives, the same headers, the same value for each macro
/// that a directive might read, and the lines that were at fault. Kernels, other code and other macros may differ.
class RouteMemory {
 public:
  explicit RouteMemory(const Config& config);

  /// What the route rests on is added to `evidence`, in case it has to be
  /// extended; but for the headers, which the compile that shows the need reads again.
  std::optional<Route> recall(const Request& request, const Roots& roots, std::string_view compiler,
                              RouteEvidence& evidence);
  /// Never fails: a note that cannot be written costs only time.
  void remember(const RouteNote& note);

 private:
  MemoryStore memory_;
  std::unique_ptr<DiskStore> disk_;  ///< Null if there is none.
};

/// The notes' folder under a cache directory.
std::unique_ptr<DiskStore> open_route_store(const fs::path& cache_dir);

}  // namespace preheat
