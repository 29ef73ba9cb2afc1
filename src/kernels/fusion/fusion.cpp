// `Fusion`, which ties this folder together. The graph is lowered once (lowering.hpp). Each call then binds its arrays
// to make a problem (binding.hpp), has the scheduler pick an executor and a schedule (scheduler.hpp), compiles that
// kernel if it is new (kernel_table.hpp), and has the executor launch it (generator.hpp).
#include <algorithm>

#include <preheat/fusion.hpp>

#include "cache/pack/scopes.hpp"
#include "cuda/driver/context.hpp"
#include "cuda/driver/streams.hpp"
#include "kernels/fusion/binding.hpp"
#include "kernels/fusion/kernel_table.hpp"
#include "kernels/fusion/memory.hpp"
#include "util/fail.hpp"
#include "util/fork.hpp"
#include "util/scope_exit.hpp"
#include "util/strings.hpp"

namespace preheat {

class Fusion::Impl {
 public:
  using Inputs = std::vector<FusionInput>;
  using Outputs = std::vector<ArrayView>;

  Impl(Graph graph, FusionOptions options, Compiler compiler)
      : graph_(std::move(graph)),
        options_(std::move(options)),
        compiler_(std::move(compiler)),
        lowered_(fusion::lower(graph_)),
        scheduler_(options_),
        target_(named_target(options_.arch)),
        kernels_(scheduler_, compiler_, options_.arch) {}

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] const FusionOptions& options() const { return options_; }
  [[nodiscard]] const Compiler& compiler() const { return compiler_; }

  [[nodiscard]] std::vector<ArrayType> output_types(const Inputs& inputs) const {
    return fusion::output_types(graph_, lowered_for(inputs), inputs);
  }

  void run(const Inputs& inputs, const Outputs& outputs, CUstream stream) {
    const Problem problem = bind(inputs, outputs, true);
    if (problem.is_empty() && !problem.has_reductions()) return;
    check_memory(problem, true);
    const ContextScope context(device_unless_current(device_of(inputs, outputs)));
    const Machine machine = machine_of(context);
    const Plan plan = plan_for(problem, machine, stream);
    launch(*plan.code, problem, plan.choice, machine, stream);
  }

  FusionPlan explain(const Inputs& inputs, const Outputs& outputs) {
    if (const auto* unsupported_reason = std::get_if<std::string>(&lowered_))
      return scheduler_.explain(*unsupported_reason);
    const Problem problem = bind(inputs, outputs, false);
    const QueryScope scope(*this, device_of(inputs, outputs));
    FusionPlan plan = scheduler_.explain(problem, scope.machine);
    if (!plan.executor) return plan;
    const KernelChoice choice = choose(problem, scope.machine);
    if (choice.generator == &fusion::portable_generator() && plan.executor != Executor::portable) {
      plan.reasons[*plan.executor] = "no pack has a kernel of its own for this, and none can be compiled";
      plan.executor = Executor::portable;
    }
    plan.schedule = to_string(choice.schedule);
    return plan;
  }

  Artifact compile(const Inputs& inputs, const Outputs& outputs) {
    const Problem problem = bind(inputs, outputs, false);
    const QueryScope scope(*this, device_of(inputs, outputs));
    return compiler_.compile(kernels_.request_for(problem, choose(problem, scope.machine)));
  }

  [[nodiscard]] std::vector<Artifact> compile_all(const Inputs& inputs) const {
    const Problem problem = bind(inputs, {}, false);
    const QueryScope scope(*this, device_of(inputs, {}));
    const std::vector<Job> jobs = compiler_.submit_all(kernels_.requests_for_any_size(problem, scope.machine));
    const ScopeExit cancel_rest([&] { std::ranges::for_each(jobs, &Job::cancel); });
    std::vector<Artifact> artifacts;
    std::ranges::transform(jobs, std::back_inserter(artifacts), &Job::get);
    return artifacts;
  }

  Tuning tune(const Inputs& inputs, const Outputs& outputs, CUstream stream, const TuneOptions& options) {
    const Problem problem = bind(inputs, outputs, true);
    if (problem.is_empty()) reject("there is nothing to tune, since the result is empty");
    check_memory(problem, options.reset != nullptr);
    const ContextScope context(device_unless_current(device_of(inputs, outputs)));
    const Machine machine = machine_of(context);
    const std::vector<KernelChoice> choices =
        scheduler_.candidates(problem, machine, kernels_.choose(problem, machine));
    if (choices.front().generator == &fusion::collective_generator())
      reject("there is nothing to tune, since collective has one schedule");
    std::vector<Variant> variants;
    variants.reserve(choices.size());
    for (const KernelChoice& choice : choices)
      variants.push_back({to_string(choice.schedule), kernels_.request_for(problem, choice)});
    std::vector<std::optional<fusion::KernelCode>> codes(choices.size());
    const auto launch_variant = [&](const Kernel& kernel, std::size_t i) {
      if (!codes[i]) codes[i] = kernels_.code_of(kernel.artifact(), variants[i].request);
      launch(*codes[i], problem, choices[i], machine, stream);
    };
    Tuning tuning = Tuner(variants, compiler_).tune(describe_sizes(problem), launch_variant, options);
    std::string key = tuning_key(problem, machine);
    const std::scoped_lock lock(process_mutex());
    winners_.insert_or_assign(std::move(key), choices[tuning.winner]);
    plans_.clear();
    return tuning;
  }

 private:
  using Machine = fusion::Machine;
  using KernelChoice = fusion::KernelChoice;
  using Problem = fusion::Problem;
  using Plan = fusion::KernelTable::Plan;

  /// Finds the machine for a call that launches nothing, and keeps its context current meanwhile. That is the GPU of
  /// the arrays, or else that of the current context. With neither, it assumes the target with as many SMs as an H100,
  /// and does not initialise the driver if a target is named.
  struct QueryScope {
    QueryScope(const Impl& fusion, std::optional<int> device) {
      constexpr int h100_sm_count = 132;
      if (device || Driver::current_gpu()) {
        machine = fusion.machine_of(context.emplace(device_unless_current(device)));
      } else {
        machine = {fusion.target_ ? *fusion.target_ : Target::parse(fusion.compiler_.default_arch()), h100_sm_count};
      }
    }

    std::optional<ContextScope> context;
    Machine machine;
  };

  /// Returns the lowered graph. Throws if the graph could not be lowered, or if the number of inputs is wrong.
  [[nodiscard]] const fusion::LoweredGraph& lowered_for(const Inputs& inputs) const {
    if (const auto* unsupported_reason = std::get_if<std::string>(&lowered_))
      throw fusion::no_executor_error(scheduler_.explain(*unsupported_reason));
    if (const auto& names = graph_.inputs(); inputs.size() != names.size())
      reject("the fusion takes {} inputs ({}), and was given {}", names.size(), join(names, ", "), inputs.size());
    return std::get<fusion::LoweredGraph>(lowered_);
  }

  [[nodiscard]] Problem bind(const Inputs& inputs, const Outputs& outputs, bool needs_outputs) const {
    const fusion::LoweredGraph& lowered = lowered_for(inputs);
    if (outputs.size() != lowered.outputs.size() && (needs_outputs || !outputs.empty()))
      reject("the fusion has {} outputs, and was given {}", lowered.outputs.size(), outputs.size());
    Problem problem = fusion::bind(graph_, lowered, inputs, outputs);
    problem.fast_accumulation = options_.fast_accumulation;
    return problem;
  }

  /// Returns the device that the arrays are on, if any of them says. Throws if two disagree.
  [[nodiscard]] std::optional<int> device_of(const Inputs& inputs, const Outputs& outputs) const {
    std::optional<int> device;
    std::string_view first;
    const auto check_device = [&](const ArrayView* array, std::string_view name) {
      if (array == nullptr || !array->device) return;
      if (device && device != array->device)
        reject("{} is on device {}, and {} on {}", first, *device, name, *array->device);
      if (!device) first = name;
      device = array->device;
    };
    for (std::size_t i = 0; i < inputs.size(); ++i)
      check_device(std::get_if<ArrayView>(&inputs[i]), graph_.inputs()[i]);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      check_device(&outputs[i], std::get<fusion::LoweredGraph>(lowered_).outputs[i].name);
    return device;
  }

  [[nodiscard]] Machine machine_of(const ContextScope& context) const {
    const Driver& driver = context.driver();
    const CUdevice device = context.device();
    return {target_ ? *target_ : Target{driver.capability(device), {}},
            driver.attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
  }

  static std::string describe_sizes(const Problem& problem) {
    return fmt::format("{} of {}x{}x{}", problem.offsets ? problem.groups : problem.batch, problem.m, problem.n,
                       problem.k);
  }

  /// Returns the key of a tuning's winner. The spec of the heuristic's choice stands for the dtypes and the layouts.
  [[nodiscard]] std::string tuning_key(const Problem& problem, const Machine& machine) const {
    const KernelChoice by_heuristic = scheduler_.pick(problem, machine);
    return fmt::format("{} {} {} {}", by_heuristic.generator->spec(problem, by_heuristic.schedule),
                       describe_sizes(problem), machine.target.capability, machine.sm_count);
  }

  /// Returns the winner if `tune` has been called for such a problem, and otherwise the heuristic's choice.
  KernelChoice choose(const Problem& problem, const Machine& machine) {
    std::unique_lock lock(process_mutex());
    const bool is_tuned = !winners_.empty();
    lock.unlock();
    if (is_tuned) {  // The key costs a ranking of the schedules, which most fusions can do without.
      const std::string key = tuning_key(problem, machine);
      const std::scoped_lock relock(process_mutex());
      if (const auto winner = winners_.find(key); winner != winners_.end()) return winner->second;
    }
    return kernels_.choose(problem, machine);
  }

  /// Returns the plan for a call. Ranking the schedules takes far longer than a launch, so plans are remembered.
  Plan plan_for(const Problem& problem, const Machine& machine, CUstream stream) {
    std::vector<std::int64_t> key = problem.signature();
    key.insert(key.end(), {machine.target.capability, machine.sm_count, static_cast<std::int64_t>(captures_begun())});
    std::unique_lock lock(process_mutex());
    const auto found = plans_.find(key);
    const std::optional<Plan> known = found == plans_.end() ? std::nullopt : std::optional(found->second);
    lock.unlock();
    // A shape keeps its substitute until the best kernel is ready, so that its results change only once.
    if (known && (!known->awaited || (!known->awaited->done() && !is_capturing(stream)))) return *known;
    const KernelChoice choice = choose(problem, machine);
    // A graph would keep a substitute for good, so a capture waits for the best kernel.
    Plan plan = options_.compile_in_background && !is_capturing(stream)
                    ? kernels_.best_that_is_ready(problem, choice, machine)
                    : kernels_.wait_for(problem, choice, machine);
    constexpr std::size_t max_plans = 1 << 14;
    lock.lock();
    if (plans_.size() == max_plans) plans_.clear();
    if (!plan.awaited || !plans_.contains(key)) plans_.insert_or_assign(std::move(key), plan);
    return plan;
  }

  static void launch(const fusion::KernelCode& code, const Problem& problem, const KernelChoice& choice,
                     const Machine& machine, CUstream stream) {
    for (const fusion::Tensor& store : problem.stores) {
      if (store.blocked) clear_padding(problem, store, stream);
    }
    choice.generator->launch(code, problem, choice.schedule, machine, stream);
  }

  /// Zeroes an output of blocked scales if it has padding, which the kernels do not write. Tensor cores that later read
  /// the scales multiply by the padding too, so it must not hold a NaN.
  static void clear_padding(const Problem& problem, const fusion::Tensor& scales, CUstream stream) {
    const std::int64_t columns = problem.n / fusion::nvfp4_block_size;
    const std::int64_t bytes = fusion::blocked_size(problem.m, columns);
    if (bytes == problem.m * columns) return;
    const std::int64_t batches_per_memset = scales.batch_stride == bytes ? problem.batch : 1;
    const Driver& driver = Driver::get();
    for (std::int64_t batch = 0; batch < problem.batch; batch += batches_per_memset) {
      driver.check(driver.cuMemsetD8Async(
                       std::bit_cast<CUdeviceptr>(static_cast<char*>(scales.data) + batch * scales.batch_stride), 0,
                       static_cast<std::size_t>(bytes * batches_per_memset), stream),
                   "clear the padding of blocked scales");
    }
  }

  Graph graph_;
  FusionOptions options_;
  Compiler compiler_;
  std::variant<fusion::LoweredGraph, std::string> lowered_;
  fusion::Scheduler scheduler_;
  std::optional<Target> target_;
  fusion::KernelTable kernels_;
  // `process_mutex` guards these two maps.
  std::map<std::vector<std::int64_t>, Plan> plans_;
  std::map<std::string, KernelChoice> winners_;  ///< The key is from `tuning_key`.
};

Fusion::Fusion(Graph graph, FusionOptions options, Compiler compiler)
    : impl_(std::make_shared<Impl>(std::move(graph), std::move(options), std::move(compiler))) {}

std::vector<ArrayType> Fusion::output_types(const std::vector<FusionInput>& inputs) const {
  return impl_->output_types(inputs);
}

void Fusion::run(const std::vector<FusionInput>& inputs, const std::vector<ArrayView>& outputs, CUstream stream) const {
  impl_->run(inputs, outputs, stream);
}

FusionPlan Fusion::explain(const std::vector<FusionInput>& inputs, const std::vector<ArrayView>& outputs) const {
  return impl_->explain(inputs, outputs);
}

Artifact Fusion::compile(const std::vector<FusionInput>& inputs, const std::vector<ArrayView>& outputs) const {
  return impl_->compile(inputs, outputs);
}

std::vector<Artifact> Fusion::compile_all(const std::vector<FusionInput>& inputs) const {
  return impl_->compile_all(inputs);
}

Tuning Fusion::tune(const std::vector<FusionInput>& inputs, const std::vector<ArrayView>& outputs, CUstream stream,
                    const TuneOptions& options) const {
  return impl_->tune(inputs, outputs, stream, options);
}

const Graph& Fusion::graph() const { return impl_->graph(); }
const FusionOptions& Fusion::options() const { return impl_->options(); }
const Compiler& Fusion::compiler() const { return impl_->compiler(); }

}  // namespace preheat
