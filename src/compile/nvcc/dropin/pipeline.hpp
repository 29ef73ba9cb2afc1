// Runs the steps of one command of nvcc, in place of nvcc.
//
// Each step has a thread, and starts once the files that it reads are there. So the host's side and the targets run
// side by side, where nvcc runs one step after the other. What the steps print is put back in nvcc's order, and ends
// with the first that fails.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <semaphore>

#include "compile/nvcc/dropin/command_line.hpp"
#include "compile/nvcc/snapshot/boundaries.hpp"
#include "compile/nvcc/steps/plan.hpp"
#include "compile/nvcc/steps/preprocessor.hpp"
#include "util/timeline.hpp"

namespace preheat {

class HostAssembly;

struct PipelineOptions {
  fs::path library;                    ///< libpreheat-step.so.
  SnapshotStore* snapshots = nullptr;  ///< With none, the steps only run side by side.
  int jobs = 2;
  /// Is called every 20 ms. If it returns false, the steps are killed and `run` throws.
  std::function<bool()> keep_going{};
  bool finishes_snapshots = false;  ///< Waits for those that are otherwise made only if a core is idle.
};

struct PipelineResult {
  int exit_status = 0;
  std::vector<std::pair<int, std::string>> printed{};  ///< Each text, with the descriptor that it goes to.
  std::vector<std::string> dependencies{};             ///< What the dependency file lists.
  HeaderFacts facts{};
  /// The beginning of each string in the preprocessed texts that starts with a slash, as __FILE__ may give.
  std::set<std::string> path_literals{};
  bool asks_for_file_names = false;
  bool module_id_varies = false;
  std::vector<std::pair<std::string, SnapshotUse>> uses{};  ///< For each step that can have a snapshot, by its tool.
  std::vector<Timeline::Span> spans{};                      ///< When each step was running.
};

class Pipeline {
 public:
  /// Asks nvcc for its steps. Throws, saying why, if the command must go to nvcc after all. So does `run`.
  Pipeline(const NvccCommandLine& command, PipelineOptions options);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  PipelineResult run();
  /// The files that the steps name are there until the pipeline is destroyed.
  [[nodiscard]] const Plan& plan() const { return plan_; }

 private:
  struct Scratch {
    explicit Scratch(const std::string& base);
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch() { remove_tree(path); }

    fs::path parent;  ///< Where nvcc would have put its files.
    fs::path path;
  };

  struct StepState {
    std::atomic<bool> cancelled{false};
    bool has_started = false;
    bool has_ended = false;
    StepResult result{-1};
    SnapshotUse use = SnapshotUse::none;
    std::vector<std::string> dependencies;
    Fd gate;  ///< A pipe that closes when the step ends, and its other end.
    Fd gate_writer;
  };

  Plan ask_for_plan();
  void check_plan() const;
  [[nodiscard]] StepContext context_for(std::size_t index) const;
  /// These return false if the step has been cancelled meanwhile.
  bool wait_for(std::size_t index, const std::function<bool()>& is_ready);
  bool wait_for_input(std::size_t index);
  bool wait_for_all_before(std::size_t index);
  /// Returns false too if the earlier steps have ended, and the stubs do not look as expected.
  bool wait_for_stubs(std::size_t index, HostAssembly& assembly);
  [[nodiscard]] bool have_ended_before(std::size_t index) const;
  /// Runs `work` once fewer than `jobs` steps are running.
  void work_on(std::size_t index, const std::function<void()>& work);
  void end(std::size_t index, StepResult result);

  void run_step(std::size_t index);
  void preprocess(std::size_t index);
  void compile_host_code(std::size_t index);
  void list_dependencies(std::size_t index);
  void collect_results();

  const NvccCommandLine& command_;
  const PipelineOptions options_;
  const Fd library_;
  const Scratch scratch_;
  Plan plan_;
  std::optional<Snapshots> snapshots_;
  HeaderReader header_reader_;
  std::counting_semaphore<> free_cores_;
  std::atomic<bool> spare_work_cancelled_{false};

  std::mutex mutex_;  ///< It guards all that follows.
  std::condition_variable changed_;
  std::deque<StepState> states_;
  PipelineResult result_;
  std::string trouble_;
};

}  // namespace preheat
