// The engine's threads, and the queue of jobs that they take from.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "compile/action/wait.hpp"
#include "compile/engine/job.hpp"
#include "compile/worker/slots.hpp"
#include "util/config.hpp"
#include "util/timeline.hpp"

namespace preheat {

/// Runs jobs on up to `Config::jobs` threads, which start on demand and mostly wait for one worker process each.
///
/// A job that must wait for another's work never blocks a thread. If it did, a batch of variants that all wait for one
/// PCH, or of links that wait for their sources, could take every thread and leave none for the work that they wait
/// for. It is parked instead, and polled: the work may be another process's, which cannot signal us.
class Scheduler {
 public:
  struct Item {
    std::shared_ptr<Job::State> job;
    /// Finishes the job and returns nothing, or else says what it must wait for.
    std::function<std::optional<Wait>()> resume;
  };

  /// How often to look again for another's result or for a free core. It is small beside any compile.
  static constexpr std::chrono::milliseconds poll_interval{15};

  /// `on_idle` is called every few seconds, once there has been work.
  Scheduler(const Config& config, std::function<void()> on_idle);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler() { stop(); }

  void submit(std::vector<Item> items);
  /// Cancels all jobs, those submitted later too, and ends the threads.
  void stop();

 private:
  /// The jobs that wait for one thing. Only the first is polled, so a thousand cost no more than one.
  struct Parked {
    std::deque<Item> items;
    Clock::time_point retry_at;
  };

  void run();
  /// Returns the queue to take from, or null if no item is due. Parked jobs go before new ones.
  std::deque<Item>* due_queue();
  /// Resumes a job with the lock released, and parks it if it must wait. `slot` is its share of the machine.
  void work_on(Item item, Fd slot, std::unique_lock<std::mutex>& lock);
  /// Wakes a thread, and starts one if all are busy and there may be more.
  void wake_one();

  const std::size_t most_threads_;
  const std::optional<MachineSlots> slots_;
  const std::function<void()> on_idle_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> fresh_;
  std::map<Wait, Parked> parked_;
  std::list<std::shared_ptr<Job::State>> running_;
  std::vector<std::thread> threads_;
  Clock::time_point next_idle_call_;
  bool stopped_ = false;
};

}  // namespace preheat
