#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include <preheat/settings.hpp>

#include "util/channel.hpp"

namespace preheat {

/// The terms on which a thread waits for a worker.
struct WaitOptions {
  Seconds timeout;
  const std::atomic<bool>* cancelled = nullptr;
  std::function<void()> heartbeat{};  ///< Called many times a second meanwhile.

  /// The next message, or nothing if the peer is gone. Throws at a time-out or a cancellation.
  [[nodiscard]] std::optional<std::string> receive(const Channel& channel) const;
};

}  // namespace preheat
