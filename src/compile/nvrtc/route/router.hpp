// Chooses the next route from the errors of a failed NVRTC compile. route.hpp explains routes.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <preheat/request.hpp>

#include "compile/nvrtc/route/route.hpp"
#include "compile/request/diagnostics.hpp"
#include "cuda/toolchain/toolchain.hpp"

namespace preheat {

/// Reads the log of one failed NVRTC compile, and proposes a route that may succeed. It acts only on errors of known
/// kinds, so that a typo is reported at once and does not cost a second compile. It considers these in order:
/// 1. Errors inside Thrust, CUB or Eigen get the stand-ins for the host's headers.
/// 2. An error that shows host code sends the source to nvcc.
/// 3. Errors that a header or a flag would fix under NVRTC get those.
/// 4. If the first error is a library's, or one that nvcc may well not give, the source goes to nvcc.
class Router {
 public:
  /// All three arguments must outlive the router.
  Router(const Request& request, const Toolchain& toolchain, std::string_view log);

  /// Returns the route to try after `tried` gave these errors, and adds the errors that decided it to `evidence`.
  /// Returns nothing if the errors are the source's own. Each route adds to `tried` or leaves for nvcc, so retries are
  /// finite.
  std::optional<Route> next_route(const Route& tried, RouteEvidence& evidence) const;

 private:
  /// Returns whether nvcc may well accept the code behind an error of no known kind.
  [[nodiscard]] bool may_suit_nvcc(const Diagnostic& error, const Route& tried) const;
  /// Returns whether some errors lie in a library that `Route::hosted` is for, and no others show host code.
  [[nodiscard]] bool wants_stand_ins() const;
  /// Describes the host code that an error shows, or returns an empty string if it shows none.
  [[nodiscard]] std::string host_code_in(const Diagnostic& error) const;
  /// Adds to `route` the header or flag, if any, that would fix `error` under NVRTC after `tried` did not.
  void add_remedy(const Diagnostic& error, const Route& tried, Route& route) const;
  /// Returns whether an error says that a header cannot be compiled by NVRTC, and not that the user has misused it.
  [[nodiscard]] bool is_library_error(const Diagnostic& error) const;
  /// Returns whether an error lies in a kernel or a device function. It is assumed to if its file cannot be read.
  [[nodiscard]] bool in_device_code(const Diagnostic& error) const;
  void record_evidence(const Diagnostic& error, RouteEvidence& evidence) const;

  const Request& request_;
  const Toolchain& toolchain_;
  std::vector<Diagnostic> errors_;
};

}  // namespace preheat
