// Waiting for a worker's message, with a time-out and cancellation.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include <preheat/settings.hpp>

#include "util/channel.hpp"

namespace preheat {

/// Says how long a thread may wait for a worker, what cancels the wait, and what the thread does meanwhile.
struct WaitOptions {
  Seconds timeout;                               ///< The limit for each call of `receive`.
  const std::atomic<bool>* cancelled = nullptr;  ///< If not null, another thread sets it to end the wait.
  /// Is called about every 20 ms during the wait, for example to show other processes that a lock's holder is alive.
  std::function<void()> heartbeat{};

  /// Returns the next message, or nothing if the peer is gone. Throws on a time-out or a cancellation.
  [[nodiscard]] std::optional<std::string> receive(const Channel& channel) const;
};

}  // namespace preheat
