#pragma once

#include <optional>

#include <preheat/compiler.hpp>

#include "frontends/shim/service.hpp"
#include "frontends/shim/service/bindings.hpp"
#include "util/file.hpp"

namespace preheat::shim {

/// A real NVRTC, loaded in this process for good.
class Nvrtc {
 public:
  /// With no functions: what a shim has when there is none.
  Nvrtc() = default;
  Nvrtc(fs::path path, Addresses functions);

  [[nodiscard]] const fs::path& path() const { return path_; }
  /// As 1000 * major + 10 * minor.
  [[nodiscard]] int release() const { return release_; }
  /// As they were before any diversion.
  [[nodiscard]] const Addresses& functions() const { return functions_; }
  /// Null if there is none.
  [[nodiscard]] void* find(std::string_view function) const;

  template <class... Arguments>
  int call(std::string_view function, Arguments... arguments) const {
    const auto real = reinterpret_cast<int (*)(Arguments...)>(find(function));
    return real != nullptr ? real(arguments...) : result::internal_error;
  }

  /// Starts a verbatim request, for workers that load this very library. If it `may_block`, it may be compiled right
  /// here instead. Throws if there can be no compiler.
  Job submit(Request request, bool may_block);

 private:
  const Compiler& compiler();
  [[nodiscard]] fs::path find_builtins() const;

  fs::path path_;
  Addresses functions_;
  int release_ = 0;
  std::optional<Compiler> compiler_;  // Guarded by `process_mutex`.
};

/// Prints a warning, unless this process has printed that one.
void warn_once(const std::string& message);

}  // namespace preheat::shim
