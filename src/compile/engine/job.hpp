// The state behind the public `Job`.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>

#include <preheat/compiler.hpp>
#include <preheat/error.hpp>

#include "util/fork.hpp"

namespace preheat {

/// Holds a job's outcome, and wakes those who wait for it. The first outcome that it is given stands, so a job that is
/// cancelled while it finishes is either cancelled or done, and never both. Any thread may use it.
class Job::State {
 public:
  /// A dependency's job is not `counted` in `Counters::failures`, since its failure is also its parent's.
  explicit State(bool counted = true) : counted_(counted) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  void succeed(Artifact artifact);
  void fail(const Error& error);
  void cancel();
  void on_done(std::function<void()> notify);
  /// Has `dependency` cancelled along with this job. It takes no lock, so call it before other threads can see the job.
  void adopt(std::shared_ptr<State> dependency) { dependencies_.push_back(std::move(dependency)); }

  [[nodiscard]] bool wait_for(std::optional<Seconds> patience);
  [[nodiscard]] Artifact get();
  [[nodiscard]] bool done() const { return done_ || inherited(); }
  [[nodiscard]] const std::atomic<bool>& cancelled() const { return cancelled_; }

 private:
  /// Tells whether this is a forked child's copy. Nobody will finish that, and its mutex may be held for ever.
  [[nodiscard]] bool inherited() const { return generation_ != fork_generation(); }
  void finish(std::optional<Artifact> artifact, std::optional<Error> error);

  bool counted_;
  std::vector<std::shared_ptr<State>> dependencies_;
  std::uint32_t generation_ = fork_generation();
  std::atomic<bool> done_{false};
  std::atomic<bool> cancelled_{false};
  std::mutex mutex_;
  std::unique_ptr<std::condition_variable> finished_ = std::make_unique<std::condition_variable>();
  std::optional<Artifact> artifact_;
  std::optional<Error> error_;
  std::vector<std::function<void()>> to_notify_;
};

}  // namespace preheat
