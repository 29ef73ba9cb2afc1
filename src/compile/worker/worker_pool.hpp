#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "compile/worker/worker_group.hpp"
#include "util/timeline.hpp"

namespace preheat {

/// Starts workers on demand and keeps the idle ones. How many run at once is up to the callers.
class WorkerPool {
 public:
  WorkerPool(const Config& config, const Toolchain& toolchain) : config_(config), toolchain_(toolchain) {}

  /// The live group of this kind, started if need be.
  std::shared_ptr<WorkerGroup> group(const WorkerGroupKind& kind);
  /// A group that the pool does not keep: it ends with the last pointer to it.
  [[nodiscard]] std::shared_ptr<WorkerGroup> make_unpooled_group(const WorkerGroupKind& kind) const;

  /// Has a worker of `group` do `task`. A worker's death is a reply; a time-out or a cancellation kills it and throws.
  ///
  /// A task that makes a PCH reports it to `on_pch` as soon as it is written, while the compile goes on. If that
  /// returns false, the compile is stopped and the report is the reply.
  Reply run(const std::shared_ptr<WorkerGroup>& group, const Task& task, const WaitOptions& wait_options,
            const std::function<bool(Reply&)>& on_pch = {});

  /// Lets go of workers that have been idle for long, and of groups that then hold nothing.
  void trim();
  /// Lets go of them all.
  void close();

 private:
  struct Worker {
    std::shared_ptr<WorkerGroup> group;
    Channel channel;
    std::string loaded_pch;  ///< A worker reads its last PCH again while it is idle.
    Clock::time_point idle_since;
  };

  Worker take(const std::shared_ptr<WorkerGroup>& group, const std::string& pch);
  void put_back(Worker worker);

  const Config& config_;
  const Toolchain& toolchain_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<WorkerGroup>> groups_;
  std::list<Worker> idle_;  ///< The most recently used first.
};

}  // namespace preheat
