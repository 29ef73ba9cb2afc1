// A real NVRTC library as the service sees it.
#pragma once

#include <optional>

#include <preheat/compiler.hpp>

#include "frontends/shim/service.hpp"
#include "frontends/shim/service/elf_patching.hpp"
#include "util/file.hpp"

namespace preheat::shim {

/// One real NVRTC that the client has loaded, and that is never unloaded. It keeps the original addresses of the
/// functions, since after redirection `dlsym` finds only the shim's. It also owns the `Compiler` that serves its calls.
class Nvrtc {
 public:
  /// Makes one with no functions, for a shim that finds no real library. Every call then gives an internal error.
  Nvrtc() = default;
  Nvrtc(fs::path path, Addresses functions);

  [[nodiscard]] const fs::path& path() const { return path_; }
  /// Returns the version as 1000 * major + 10 * minor.
  [[nodiscard]] int release() const { return release_; }
  /// Returns the real functions, as they were before redirection.
  [[nodiscard]] const Addresses& functions() const { return functions_; }
  /// Returns the address of a real function, or null if this release lacks it.
  [[nodiscard]] void* find(std::string_view function) const;

  /// Calls a real function, and returns its `nvrtcResult`.
  template <class... Arguments>
  int call(std::string_view function, Arguments... arguments) const {
    const auto real = reinterpret_cast<int (*)(Arguments...)>(find(function));
    return real != nullptr ? real(arguments...) : result::internal_error;
  }

  /// Submits a verbatim request to workers that load this very library. With `may_block`, a source that reads no file
  /// may be compiled on the calling thread instead. Throws if no `Compiler` can be made, as with a wrong setting.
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
