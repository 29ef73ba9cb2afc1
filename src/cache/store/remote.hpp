#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <thread>

#include "cache/store/cache_entry.hpp"
#include "cache/store/server.hpp"
#include "util/timeline.hpp"
#include "util/warnings.hpp"

namespace preheat {

/// A server as requests meet it: it never throws, leaves a failing server alone for a while, uploads on a thread of its
/// own, and keeps this process's leases alive. Call it from threads that block SIGPIPE.
class Remote {
 public:
  Remote(const Config& config, Warnings& warnings);
  Remote(const Remote&) = delete;
  Remote& operator=(const Remote&) = delete;
  ~Remote() { stop(); }

  /// Nothing for a miss, and for a failure, which `trouble` then describes.
  std::optional<CacheEntry> get(const std::string& key, std::string& trouble);
  /// Merges `entry` with what the server has, and then ends the key's lease. Returns at once.
  void upload(const std::string& key, CacheEntry entry);

  /// False only if another process holds it.
  bool take_lease(const std::string& key, std::string& trouble);
  /// Unless an upload is to do so.
  void end_lease(const std::string& key);
  /// Lets all who wait for it go ahead.
  void waive_lease(const std::string& key);

  /// Waits for the uploads, for as long as the server keeps up.
  void stop();

 private:
  /// Keeps one kind of call from a server that failed it, for longer each time.
  struct Pause {
    Clock::time_point until;
    int failures = 0;
    std::string reason;
  };
  struct Upload {
    std::string key;
    CacheEntry entry;
  };

  /// Why `call` failed or was not made; empty if it worked. A refusal pauses only its `kind` of call.
  std::string attempt(Pause& kind, const std::function<void()>& call);
  void start_thread();
  void run();
  void send(Upload& upload);

  const Config& config_;
  Warnings& warnings_;
  std::unique_ptr<Server> server_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Pause all_;
  Pause writes_;
  Pause leasing_;
  std::deque<Upload> uploads_;  ///< The first stays while it is being sent.
  std::uint64_t queued_bytes_ = 0;
  std::set<std::string> leases_;
  std::optional<Clock::time_point> stopping_since_;
  std::thread thread_;
};

}  // namespace preheat
