#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "compile/engine/job.hpp"
#include "compile/worker/slots.hpp"
#include "util/config.hpp"
#include "util/timeline.hpp"

namespace preheat {

/// Runs jobs on up to `Config::jobs` threads, which start on demand and mostly wait for a worker each.
class Scheduler {
 public:
  struct Item {
    std::shared_ptr<Job::State> job;
    /// Finishes the job and returns nothing, or names what it must wait for. It then holds no thread, and is tried
    /// again shortly.
    std::function<std::string()> advance;
  };

  /// `tidy` is called every few seconds once there has been work.
  Scheduler(const Config& config, std::function<void()> tidy);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler() { stop(); }

  void submit(std::vector<Item> items);
  /// Cancels all jobs, those submitted later too, and ends the threads.
  void stop();

 private:
  struct Parked {
    std::deque<Item> items;
    Clock::time_point retry_at;
  };

  void run();
  /// The queue to take from, if any has an item that is due.
  std::deque<Item>* due_queue();
  void work_on(Item item, Fd slot, std::unique_lock<std::mutex>& lock);
  void wake_one();

  const std::size_t most_threads_;
  const std::optional<MachineSlots> slots_;
  const std::function<void()> tidy_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> fresh_;
  std::map<std::string, Parked> parked_;
  std::list<std::shared_ptr<Job::State>> running_;
  std::vector<std::thread> threads_;
  Clock::time_point tidy_at_;
  bool stopped_ = false;
};

}  // namespace preheat
