// Stores routes, in memory and in `routes/` under the cache directory.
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

/// A route and its evidence in serialised form. It is separate from `RouteMemory::remember` so that the caller can hold
/// it back until nvcc has shown that the route works.
struct RouteNote {
  /// `compiler` identifies the build of NVRTC.
  RouteNote(const Request& request, const Roots& roots, std::string_view compiler, const Route& route,
            const RouteEvidence& evidence);

  std::vector<std::string> keys;  ///< The text is stored under each of these.
  std::string text;
};

/// Remembers routes across processes, so that only the first variant of a source pays for a failed compile.
///
/// A route must not outlive its cause, or a request's result would depend on what was compiled before it. Keying it by
/// the whole request would ensure that, but then no variant could reuse it. So a note serves a request that has:
/// - the same options, in-memory headers and directives other than #define and #pragma, which make up the key;
/// - unchanged headers on disk;
/// - the same value for each macro that a directive or a line with an error mentions;
/// - the lines that had the errors, and as many mentions as before of each name that was undefined.
///
/// The kernels, the rest of the code and all other macros may differ.
class RouteMemory {
 public:
  explicit RouteMemory(const Config& config);

  /// Returns the stored route that is valid for `request`, if there is one. Its evidence is added to `evidence`, in
  /// case the route fails too and has to be extended. The headers are left out, because that failing compile reports
  /// them.
  std::optional<Route> recall(const Request& request, const Roots& roots, std::string_view compiler,
                              RouteEvidence& evidence);
  /// Stores a note. It ignores write errors, since a lost note costs only time.
  void remember(const RouteNote& note);

 private:
  MemoryStore memory_;
  std::unique_ptr<DiskStore> disk_;  ///< Null if notes are kept only in memory.
};

/// Opens the store of notes under a cache directory.
std::unique_ptr<DiskStore> open_route_store(const fs::path& cache_dir);

}  // namespace preheat
