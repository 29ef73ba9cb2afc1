#pragma once

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "cache/single_flight.hpp"
#include "compile/nvrtc/pch/entry.hpp"
#include "compile/worker/worker_pool.hpp"
#include "util/warnings.hpp"

namespace preheat {

/// Where PCH files lie, and the workers that can use them.
struct PchLocation {
  PchMode mode = PchMode::off;
  std::shared_ptr<WorkerGroup> group;
  fs::path root;  ///< Empty if there can be no PCH; `no_pch_reason` then says why.
  std::string no_pch_reason;
};

/// Decides between the lasting location and a private one, and keeps what this process has learned about either.
class PchStore {
 public:
  PchStore(const Config& config, const Toolchain& toolchain, WorkerPool& pool, Warnings& warnings);
  PchStore(const PchStore&) = delete;
  PchStore& operator=(const PchStore&) = delete;
  /// Stops a self-test that nobody has waited for.
  ~PchStore() { closing_ = true; }

  /// The workers for a compile that has no use for a PCH. Touches no directory.
  std::shared_ptr<WorkerGroup> plain_workers(const std::vector<std::string>& environment);
  PchLocation location_for(const std::string& domain, const std::vector<std::string>& environment);

  /// From now on the domain gets workers whose heap holds `bytes`. False if that passes the limit.
  bool grow_heap(const std::string& domain, std::uint64_t bytes);
  /// Gives up on keeping PCH files across processes.
  void drop_to_process(const std::string& why);
  /// Gives the disk a rest, after a PCH could not be written.
  void note_write_failure(const PchLocation& location);
  [[nodiscard]] bool may_write();
  /// Elects the one request that makes each PCH. A PCH never leaves its machine, so no server takes part.
  SingleFlight& single_flight() { return single_flight_; }

  /// The location's self-test: remembered, or started now in the background.
  std::shared_future<SelfTestResult> start_self_test(const PchLocation& location);
  /// Its verdict if that can be had at once. It starts nothing.
  std::optional<SelfTestResult> known_self_test(const PchLocation& location);
  /// Runs it afresh, and remembers that.
  SelfTestResult repeat_self_test(const PchLocation& location);
  /// Makes the choice of location ignore a self-test that failed in another process.
  void forget_failure();

 private:
  void choose_lasting_root();
  [[nodiscard]] fs::path proof_path(const fs::path& root) const;

  const Config& config_;
  const Toolchain& toolchain_;
  WorkerPool& pool_;
  Warnings& warnings_;

  SingleFlight single_flight_;
  std::recursive_mutex mutex_;
  PchMode mode_;
  bool heeds_failure_ = true;
  fs::path lasting_root_;
  std::map<std::string, std::uint64_t> heap_sizes_;
  Clock::time_point write_again_at_;
  std::atomic<bool> closing_{false};
  std::map<PchMode, std::shared_future<SelfTestResult>> proofs_;
};

}  // namespace preheat
