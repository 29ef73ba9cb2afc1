#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>

#include <preheat/compiler.hpp>
#include <preheat/error.hpp>

#include "util/fork.hpp"

namespace preheat {

/// The first outcome that it is given stands.
class Job::State {
 public:
  /// The job of a link's source is not `counted`: its failure is the link's.
  explicit State(bool counted = true) : counted_(counted) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  void succeed(Artifact artifact);
  void fail(const Error& error);
  void cancel();
  void on_done(std::function<void()> notify);
  /// Has `part` cancelled along with this one. Not once others can see this one.
  void adopt(std::shared_ptr<State> part) { parts_.push_back(std::move(part)); }

  [[nodiscard]] bool wait_for(std::optional<Seconds> patience);
  [[nodiscard]] Artifact get();
  [[nodiscard]] bool done() const { return done_ || inherited(); }
  [[nodiscard]] const std::atomic<bool>& cancelled() const { return cancelled_; }

 private:
  /// In a forked child nobody will finish it, and its mutex may be held for ever.
  [[nodiscard]] bool inherited() const { return generation_ != fork_generation(); }
  void finish(std::optional<Artifact> artifact, std::optional<Error> error);

  bool counted_;
  std::vector<std::shared_ptr<State>> parts_;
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
