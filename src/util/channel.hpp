#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "util/fd.hpp"

namespace preheat {

/// Whole messages over one end of a socket pair. A dead peer is an answer, never a signal.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Fd socket) : socket_(std::move(socket)) {}
  static std::pair<Channel, Channel> pair();

  /// False if the peer is gone.
  [[nodiscard]] bool send(std::string_view message) const;
  /// Nothing if the peer is gone.
  [[nodiscard]] std::optional<std::string> receive() const;

  /// Hands the peer one end of another channel.
  [[nodiscard]] bool send_channel(const Channel& other) const;
  [[nodiscard]] std::optional<Channel> receive_channel() const;

  /// Whether a message, or the peer's end, comes within `patience`.
  [[nodiscard]] bool wait(std::chrono::milliseconds patience) const;
  /// Tells the peer that this end is gone, even if a copy of it lives on in another process.
  void hang_up() const;

  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  Fd socket_;
};

}  // namespace preheat
