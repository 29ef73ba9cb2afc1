#pragma once

#include <chrono>
#include <memory>

#include "cache/store/store.hpp"
#include "util/config.hpp"
#include "util/fail.hpp"

namespace preheat {

/// The server is there, and said no.
class Refusal : public Error {
 public:
  explicit Refusal(std::string message, bool general = true)
      : Error(ErrorKind::system, std::move(message)), general(general) {}

  bool general;  ///< False if it was about this entry alone.
};

/// A store on another machine. No message of its errors holds a secret.
class Server : public Store {
 public:
  /// False if another holds the lease. A server with no leases grants them all.
  virtual bool take_lease(const std::string& /*key*/, std::chrono::milliseconds /*term*/) { return true; }
  /// Each does nothing unless the lease is still ours.
  virtual void renew_lease(const std::string& /*key*/, std::chrono::milliseconds /*term*/) {}
  virtual void end_lease(const std::string& /*key*/) {}
  /// For `term`, everyone gets this lease.
  virtual void waive_lease(const std::string& /*key*/, std::chrono::milliseconds /*term*/) {}
};

/// A server may be silent for `remote_timeout`, and may take this many times as long over one exchange.
constexpr int timeouts_per_exchange = 10;

// Neither connects, or loads a library, before it is used.
std::unique_ptr<Server> make_redis_server(const Config& config);
std::unique_ptr<Server> make_http_server(const Config& config);

}  // namespace preheat
