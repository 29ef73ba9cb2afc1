// The engine turns requests into jobs. compile/engine/execution.cpp shows what then becomes of each.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "compile/engine/execution.hpp"

namespace preheat {

/// Looks results up, has only one of several askers make them, runs actions and publishes their results. It knows
/// nothing of compilers: each call brings an `ActionFactory`, and the engine sees only the `Action`s that this makes.
class Engine {
 public:
  /// `on_idle` is called every few seconds on one of the engine's threads, once there has been work.
  Engine(Stores& stores, std::function<void()> on_idle)
      : stores_(stores), scheduler_(stores.config, std::move(on_idle)) {}

  /// Returns one job for each request, without waiting for any compile. A request's errors come from its job.
  std::vector<Job> submit(std::vector<Request> requests, const std::shared_ptr<const Submission>& submission,
                          const ActionFactory& make_action);
  /// Takes a request the whole way on the calling thread, and returns its finished job. This serves actions that call
  /// back into the caller's own code. Such an action must have no dependencies.
  Job run_here(Request request, const std::shared_ptr<const Submission>& submission, const ActionFactory& make_action);
  /// Looks where a request would, and runs nothing.
  Explanation explain(Request request, const std::shared_ptr<const Submission>& submission,
                      const ActionFactory& make_action);

  /// Cancels what is unfinished, and waits for what is being uploaded.
  void stop();

 private:
  Stores& stores_;
  std::atomic<bool> stopped_{false};
  Scheduler scheduler_;
};

}  // namespace preheat
