#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cache/pack_lookup.hpp"
#include "cache/result_cache.hpp"
#include "cache/single_flight.hpp"
#include "cache/tuning_store.hpp"
#include "compile/engine/explanation.hpp"
#include "compile/engine/scheduler.hpp"
#include "compile/gpu_finder.hpp"
#include "compile/nvcc/build.hpp"
#include "compile/nvrtc/pch/compile.hpp"
#include "compile/nvrtc/route/route_memory.hpp"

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
  TuningStore& tunings() { return tunings_; }
  /// Finds the toolchain, the first time. Throws if there is no NVRTC.
  Workshop workshop();
  /// For work that needs no NVRTC: the same, or else one that can only run NVIDIA's programs.
  Workshop tools();

  [[nodiscard]] bool inherited() const { return generation_ != fork_generation(); }

 private:
  struct Tools {
    Tools(const Config& config, Toolchain found, Warnings& warnings);
    Toolchain toolchain;
    WorkerPool pool;
    PchStore pch_store;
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
  std::optional<Answer> build(Order& order, const WaitOptions& wait_options);
  /// Fills in the headers, and any obstacle to reusing the result.
  std::optional<Artifact::Contents> produce(Order& order, const WaitOptions& wait_options, HeaderSet& headers,
                                            std::string& obstacle);
  std::string advance(Order& order, Job::State& job);

  // targets.cpp
  WantedImage choose_target(const Request& request);
  std::string targets_of_fatbin(const Request& request);

  // routing.cpp
  /// Sends the request to nvcc if that is plain before any compile.
  void choose_backend(Order& order);
  /// Throws, with NVRTC's `log`, if the request rules nvcc out or there is none.
  void send_to_nvcc(Order& order, const std::string& reason, const std::string& log);
  void take_route(Order& order, Route route, const std::string& log);
  /// Takes the route that an earlier compile found, if there is one.
  bool recall_route(Order& order);
  /// Takes that, or else the route that the text of the source calls for.
  void plan_route(Order& order);
  /// Compiles with NVRTC, and again for as long as the errors show a better route. Nothing if the request must wait for
  /// a PCH, or has become one for nvcc.
  std::optional<Reply> compile_on_route(Order& order, const WaitOptions& wait_options);
  NvccResult compile_with_nvcc(Order& order, const NvccTools& nvcc, const WaitOptions& wait_options);
  /// Makes the cubin of a source that launches kernels loadable.
  void link_device_runtime(Order& order, Artifact::Contents& contents, const WaitOptions& wait_options);

  // fatbins.cpp
  void start_targets(Order& order, Job::State& job, Admission& admission);
  /// Nothing while some are under way. Throws the error of one that failed.
  static std::optional<Answer> gather_targets(Order& order);

  // linking.cpp
  void start_part(Order& order, Job::State& job, Admission& admission, Request request, std::size_t place);
  /// If the part failed, its record becomes `record`.
  static Artifact result_of(const Order::Part& part, Record& record);
  /// Adds what the record of a part says to that of the whole.
  static void join_record(Order& order, Answer& answer, const Record& part);
  void start_parts(Order& order, Job::State& job, Admission& admission);
  /// False while some are under way. Throws the error of one that failed.
  bool gather_parts(Order& order);
  static void join_parts(Order& order, Answer& answer);
  /// For `explain`: gathers them if all are stored.
  void find_parts(Order& order);
  /// Likewise: takes the route that is known without a compile, and notes it.
  void find_route(Order& order);

  void prepare(Order& order);
  void prepare_for_compiler(Order& order);
  Artifact deliver(Order& order, Answer answer, const PackLookup::Found* packed = nullptr);
  void capture(const Order& order, const Answer& answer, const PackLookup::Found* packed) const;
  /// Completes the record, and traces the request.
  void close_record(Order& order, const Error* error);
  void fail_job(Order& order, Job::State& job, const Error& error);
  void tidy();

  const Config& config_;
  std::uint32_t generation_ = fork_generation();
  Warnings warnings_;
  GpuFinder gpus_;
  PackLookup packs_;
  Cache cache_;
  TuningStore tunings_;
  Claims claims_;
  RouteMemory routes_;

  std::mutex tools_mutex_;
  std::unique_ptr<Tools> tools_;
  std::unique_ptr<Tools> tools_without_nvrtc_;

  Scheduler scheduler_;  // Last, so that its threads end first.
};

}  // namespace preheat
