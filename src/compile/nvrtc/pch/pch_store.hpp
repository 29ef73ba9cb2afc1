// Chooses where PCH files are kept and which workers use them. compile.hpp defines the terms.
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

/// Names a folder of domains, together with the workers that can use the PCH files in it. The two go together because a
/// PCH holds pointers into NVRTC's PCH heap, and so works only in workers that have that heap at the same address.
struct PchLocation {
  PchMode mode = PchMode::off;
  std::shared_ptr<WorkerGroup> group;
  fs::path root;  ///< This is empty if there can be no PCH, and `no_pch_reason` then says why.
  std::string no_pch_reason;
};

/// Holds what all the requests of one `Compiler` know about PCH files: the mode, the folder, each domain's heap size,
/// and the self-test's result. Any thread may use it.
///
/// In `PchMode::automatic`, the files persist in the cache directory, or in the temporary directory if the former
/// cannot be trusted. Workers then put the PCH heap at one fixed address, so that any process can use them. If no
/// folder is safe, the address is taken or the self-test fails, the store switches for good to `PchMode::process`.
/// There the files lie in a private folder of one `WorkerGroup` and end with it, which is the use that NVIDIA
/// documents.
class PchStore {
 public:
  PchStore(const Config& config, const Toolchain& toolchain, WorkerPool& pool, Warnings& warnings);
  PchStore(const PchStore&) = delete;
  PchStore& operator=(const PchStore&) = delete;
  /// Cancels a self-test that is still running. The destructor of `self_tests_` then waits for it to stop.
  ~PchStore() { closing_ = true; }

  /// Returns the workers for a plain compile. Unlike `location_for`, it does not check or create the cache's folder.
  std::shared_ptr<WorkerGroup> plain_workers(const std::vector<std::string>& environment);
  /// Returns the location for the present mode, with workers whose heap has the size that `domain` needs.
  PchLocation location_for(const std::string& domain, const std::vector<std::string>& environment);

  /// Gives the domain, from now on, workers whose heap holds `bytes`. Returns false if that would pass the limit.
  bool grow_heap(const std::string& domain, std::uint64_t bytes);
  /// Stops keeping PCH files across processes, and warns the user with `why`.
  void switch_to_process_mode(const std::string& why);
  /// Warns that a PCH could not be written, and makes `may_write` false for a minute. On a full disk, every request
  /// would otherwise pay for a creation that cannot be kept.
  void note_write_failure(const PchLocation& location);
  [[nodiscard]] bool may_write();
  /// Returns the election of the one request that makes each PCH. A PCH never leaves its machine, so no server takes
  /// part.
  SingleFlight& single_flight() { return single_flight_; }

  /// Returns the future result of the location's self-test. Unless this store has already started it, a background
  /// thread loads the stored result, or runs the test if there is none.
  std::shared_future<SelfTestResult> start_self_test(const PchLocation& location);
  /// Returns the self-test's result if it has finished here or is stored on disk. It neither starts the test nor waits.
  std::optional<SelfTestResult> known_self_test(const PchLocation& location);
  /// Runs the self-test on this thread, whatever is known, and stores its result on disk.
  SelfTestResult rerun_self_test(const PchLocation& location);
  /// Keeps a stored failure of the self-test from switching the mode, so that `preheat doctor` can test the mode again.
  void ignore_stored_self_test_failure();

 private:
  /// Sets `persistent_root_` to a folder that only this user can write, or switches to `PchMode::process`. The caller
  /// holds the mutex.
  void choose_persistent_root();
  [[nodiscard]] fs::path self_test_path(const fs::path& root) const;

  const Config& config_;
  const Toolchain& toolchain_;
  WorkerPool& pool_;
  Warnings& warnings_;

  SingleFlight single_flight_;
  std::recursive_mutex mutex_;  ///< It is recursive because `location_for` may call `switch_to_process_mode`.
  PchMode mode_;
  bool trusts_stored_failure_ = true;
  fs::path persistent_root_;
  std::map<std::string, std::uint64_t> heap_sizes_;  ///< Holds the domains that have outgrown the configured heap.
  Clock::time_point write_again_at_;
  std::atomic<bool> closing_{false};
  std::map<PchMode, std::shared_future<SelfTestResult>> self_tests_;
};

}  // namespace preheat
