#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "jit/cache.hpp"
#include "jit/claims.hpp"
#include "jit/explanation.hpp"
#include "jit/gpu_finder.hpp"
#include "jit/pack_shelf.hpp"
#include "jit/scheduler.hpp"
#include "jit/tuning_shelf.hpp"
#include "pch/compile.hpp"

namespace preheat {

/// All of a compiler that has threads, locks or sockets, and so belongs to one process.
class Engine {
 public:
  explicit Engine(const Config& config);

  /// See `Order::direct`.
  std::vector<Job> submit(std::vector<Request> requests, bool direct = false);
  /// For a verbatim request that reads no file: a miss is compiled by `compile`, on this thread, unless another is
  /// already at work on it.
  Job submit_here(Request request, std::function<Reply(const Task&)> compile);
  /// Looks where a request would, and compiles nothing.
  Explanation explain(Request request);
  std::string disassemble(std::string_view code);
  /// For a compiler that is not ours: the result that is on disk under `key`, or else that of `produce`, which is kept.
  std::string recall_or_produce(const Fields& key, const std::function<std::string()>& produce);
  /// Cancels what is unfinished, sends what is to be uploaded, and ends the workers.
  void stop();

  GpuFacts gpu() { return gpus_.find(); }
  TuningShelf& tunings() { return tunings_; }
  /// Finds the toolchain, the first time.
  Workshop workshop();

  [[nodiscard]] bool inherited() const { return generation_ != fork_generation(); }

 private:
  struct Tools {
    Tools(const Config& config, Warnings& warnings);
    Toolchain toolchain;
    Pool pool;
    Sites sites;
  };

  /// What the requests that are submitted together share.
  struct Admission {
    std::vector<std::string> environment;
    bool direct = false;
    bool alone = true;
    std::shared_ptr<Batch> batch = std::make_shared<Batch>();
    std::vector<Scheduler::Item> items{};
  };

  static std::shared_ptr<Order> new_order(Request request, const std::vector<Scope>& scopes);
  void admit(const std::shared_ptr<Order>& order, const std::shared_ptr<Job::State>& job, Admission& admission);
  std::optional<Artifact> serve_at_once(Order& order, Job::State& job, Admission& admission);
  std::optional<Answer> find_or_build(Order& order, const Job::State& job);
  std::optional<Answer> build(Order& order, const Vigil& vigil);
  /// Fills in the headers, and any obstacle to reusing the result.
  std::optional<Artifact::Contents> produce(Order& order, const Vigil& vigil, HeaderSet& headers,
                                            std::string& obstacle);
  std::string advance(Order& order, Job::State& job);

  // linking.cpp
  void start_parts(Order& order, Job::State& job, Admission& admission);
  /// False while some are under way. Throws the error of one that failed.
  bool gather_parts(Order& order);
  static void join_parts(Order& order, Answer& answer);
  /// For `explain`: gathers them if all are stored.
  void find_parts(Order& order);

  void prepare(Order& order);
  void prepare_for_compiler(Order& order);
  Artifact deliver(Order& order, Answer answer, const PackShelf::Found* packed = nullptr);
  void capture(const Order& order, const Answer& answer, const PackShelf::Found* packed) const;
  /// Completes the record, and traces the request.
  void close_record(Order& order, const Error* error);
  void fail_job(Order& order, Job::State& job, const Error& error);
  void tidy();

  const Config& config_;
  std::uint32_t generation_ = fork_generation();
  Warnings warnings_;
  GpuFinder gpus_;
  PackShelf packs_;
  Cache cache_;
  TuningShelf tunings_;
  Claims claims_;

  std::mutex tools_mutex_;
  std::unique_ptr<Tools> tools_;

  Scheduler scheduler_;  // Last, so that its threads end first.
};

}  // namespace preheat
