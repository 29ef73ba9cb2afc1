// `Fusion`, which ties this folder together. The graph is lowered once (lowering.hpp). Each call then binds its arrays
// to make a problem (binding.hpp), has the scheduler pick an executor and a schedule (scheduler.hpp), compiles that
// kernel if it is new, and has the executor launch it (generator.hpp).
#include <algorithm>

#include <preheat/fusion.hpp>

#include "cache/pack/scopes.hpp"
#include "cuda/driver/context.hpp"
#include "kernels/fusion/binding.hpp"
#include "kernels/fusion/memory.hpp"
#include "kernels/fusion/scheduler.hpp"
#include "util/fail.hpp"
#include "util/fork.hpp"
#include "util/hash.hpp"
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
        target_(named_target(options_.arch)) {}

  [[nodiscard]] const Graph& graph() const { return graph_; }

  [[nodiscard]] std::vector<ArrayType> output_types(const Inputs& inputs) const {
    return fusion::output_types(graph_, lowered_for(inputs), inputs);
  }

  void run(const Inputs& inputs, const Outputs& outputs, CUstream stream) {
    const Problem problem = bind(inputs, outputs, true);
    if (problem.is_empty()) return;
    check_memory(problem, true);
    const ContextScope context(device_unless_current(device_of(inputs, outputs)));
    const Machine machine = machine_of(context);
    const KernelChoice choice = choose(problem, machine);
    launch(code_for(problem, choice, machine), problem, choice, machine, stream);
  }

  FusionPlan explain(const Inputs& inputs, const Outputs& outputs) {
    if (const auto* unsupported_reason = std::get_if<std::string>(&lowered_))
      return scheduler_.explain(*unsupported_reason);
    const Problem problem = bind(inputs, outputs, false);
    const QueryScope scope(*this, device_of(inputs, outputs));
    FusionPlan plan = scheduler_.explain(problem, scope.machine);
    if (plan.executor) plan.schedule = to_string(choose(problem, scope.machine).schedule);
    return plan;
  }

  Artifact compile(const Inputs& inputs, const Outputs& outputs) {
    const Problem problem = bind(inputs, outputs, false);
    const QueryScope scope(*this, device_of(inputs, outputs));
    return compiler_.compile(request_for(problem, choose(problem, scope.machine)));
  }

  [[nodiscard]] std::vector<Artifact> compile_all(const Inputs& inputs) const {
    const Problem problem = bind(inputs, {}, false);
    const QueryScope scope(*this, device_of(inputs, {}));
    std::vector<Request> requests;
    for (const auto& [variant, choice] : scheduler_.all_kernels(problem, scope.machine))
      requests.push_back(request_for(variant, choice));
    const std::vector<Job> jobs = compiler_.submit_all(std::move(requests));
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
    const std::vector<KernelChoice> choices = scheduler_.candidates(problem, machine);
    if (choices.front().generator == &fusion::collective_generator())
      reject("there is nothing to tune, since collective has one schedule");
    std::vector<Variant> variants;
    variants.reserve(choices.size());
    for (const KernelChoice& choice : choices)
      variants.push_back({to_string(choice.schedule), request_for(problem, choice)});
    Tuning tuning =
        Tuner(std::move(variants), compiler_)
            .tune(
                describe_sizes(problem),
                [&](const Kernel& kernel, std::size_t i) { launch(kernel, problem, choices[i], machine, stream); },
                options);
    std::string key = tuning_key(problem, choices.front(), machine);
    const std::scoped_lock lock(process_mutex());
    winners_.insert_or_assign(std::move(key), choices[tuning.winner]);
    return tuning;
  }

 private:
  using Machine = fusion::Machine;
  using KernelChoice = fusion::KernelChoice;
  using Problem = fusion::Problem;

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

  struct CachedCode {
    fusion::KernelCode code;
    /// How many pack captures had begun when the code was last requested from the compiler. A capture sees only
    /// requests, so the code is requested again after a new one begins.
    std::uint64_t captures;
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
    return fmt::format("{} of {}x{}x{}", problem.batch, problem.m, problem.n, problem.k);
  }

  /// Returns the key of a tuning's winner. The spec of the heuristic's choice stands for the dtypes and the layouts.
  static std::string tuning_key(const Problem& problem, const KernelChoice& by_heuristic, const Machine& machine) {
    return fmt::format("{} {} {} {}", by_heuristic.generator->spec(problem, by_heuristic.schedule),
                       describe_sizes(problem), machine.target.capability, machine.sm_count);
  }

  /// Returns the winner if `tune` has been called for such a problem, and otherwise the heuristic's choice.
  KernelChoice choose(const Problem& problem, const Machine& machine) {
    const KernelChoice by_heuristic = scheduler_.pick(problem, machine);
    const std::scoped_lock lock(process_mutex());
    if (winners_.empty()) return by_heuristic;
    const auto winner = winners_.find(tuning_key(problem, by_heuristic, machine));
    return winner == winners_.end() ? by_heuristic : winner->second;
  }

  [[nodiscard]] Request request_for(const Problem& problem, const KernelChoice& choice) const {
    Request request = choice.generator->request(problem, choice.schedule);
    if (request.options.arch.empty()) request.options.arch = options_.arch;
    // Packs identify the kernel by its spec, so they still hit after a release has changed the generated source.
    request.generated[digest(request.source)] = "fusion " + choice.generator->spec(problem, choice.schedule);
    return request;
  }

  /// Returns the compiled kernel, which stays valid for as long as the fusion does. The lock is not held while
  /// compiling; if two threads race, both use the code that was stored first.
  const fusion::KernelCode& code_for(const Problem& problem, const KernelChoice& choice, const Machine& machine) {
    std::pair key(machine.target.capability, choice.generator->spec(problem, choice.schedule));
    const std::uint64_t captures = captures_begun();
    std::unique_lock lock(process_mutex());
    if (const auto found = code_cache_.find(key); found != code_cache_.end() && found->second.captures == captures)
      return found->second.code;
    lock.unlock();
    const Request request = request_for(problem, choice);
    const Artifact artifact = compiler_.compile(request);
    const CachedCode compiled{request.kernels.empty()
                                  ? fusion::KernelCode(Library(artifact))
                                  : fusion::KernelCode(Kernel(artifact, request.kernels[0], compiler_)),
                              captures};
    lock.lock();
    CachedCode& first = code_cache_.try_emplace(std::move(key), compiled).first->second;
    first.captures = captures;
    return first.code;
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
  // `process_mutex` guards these two maps.
  std::map<std::pair<int, std::string>, CachedCode> code_cache_;  ///< The key is the compute capability and the spec.
  std::map<std::string, KernelChoice> winners_;                   ///< The key is from `tuning_key`.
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

}  // namespace preheat
