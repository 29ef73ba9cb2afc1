// The process-wide list of active `PackScope`s and `PackCapture`s, which every request consults.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <preheat/settings.hpp>

#include "cache/pack/capture.hpp"
#include "cache/pack/pack_file.hpp"

namespace preheat {

/// One active scope, which has either a pack to serve from or a capture to add results to.
struct Scope {
  std::shared_ptr<const PackFile> pack{};
  PackMode mode = PackMode::automatic;
  std::shared_ptr<Capture> capture{};
};

/// Activates a scope until the last copy of the returned handle is destroyed.
std::shared_ptr<void> enter_scope(Scope scope);
/// Returns the active scopes, the most recent first.
std::vector<Scope> current_scopes();
/// Returns how many captures have begun in this process. Code that remembers kernels, and so bypasses the compiler,
/// must request them again when this number changes. Otherwise the new capture would miss them.
std::uint64_t captures_begun();

}  // namespace preheat
