#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <preheat/request.hpp>

#include "compile/nvrtc/route/route.hpp"
#include "compile/request/diagnostics.hpp"
#include "cuda/toolchain/toolchain.hpp"

namespace preheat {

/// Reads the errors of a failed NVRTC compile for a route that may succeed. It looks for signs of known kinds only, so
/// that a mere typo is reported at once and costs no second compile.
class Router {
 public:
  /// All three must outlive it.
  Router(const Request& request, const Toolchain& toolchain, std::string_view log);

  /// What to try after `tried` gave these errors; nothing if they are the source's own. Adds its grounds to `evidence`.
  std::optional<Route> next_route(const Route& tried, RouteEvidence& evidence) const;

 private:
  /// Whether nvcc may well take what an error of no known kind is about.
  [[nodiscard]] bool may_suit_nvcc(const Diagnostic& error, const Route& tried) const;
  /// Whether the errors lie in a library that `Route::hosted` is for.
  [[nodiscard]] bool wants_stand_ins() const;
  /// In words, the host code that an error shows; empty if it shows none.
  [[nodiscard]] std::string host_code_in(const Diagnostic& error) const;
  /// Adds what would mend an error under NVRTC, beyond what was `tried`.
  void mend(const Diagnostic& error, const Route& tried, Route& route) const;
  /// Whether an error lies in a library's header, and no instantiation of the user's led to it.
  [[nodiscard]] bool is_librarys_fault(const Diagnostic& error) const;
  [[nodiscard]] bool in_device_code(const Diagnostic& error) const;
  void note(const Diagnostic& error, RouteEvidence& evidence) const;

  const Request& request_;
  const Toolchain& toolchain_;
  std::vector<Diagnostic> errors_;
};

}  // namespace preheat
