// The way of a fusion: bind the arrays, pick a kernel, have it compiled, and launch it.
#include <algorithm>

#include <preheat/fusion.hpp>

#include "cache/pack/scopes.hpp"
#include "cuda/driver/context.hpp"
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
        form_(fusion::lower(graph_)),
        scheduler_(options_),
        target_(named_target(options_.arch)) {}

  [[nodiscard]] const Graph& graph() const { return graph_; }

  [[nodiscard]] std::vector<ArrayType> output_types(const Inputs& inputs) const {
    return fusion::output_types(graph_, form_for(inputs), inputs);
  }

  void run(const Inputs& inputs, const Outputs& outputs, CUstream stream) {
    const Problem problem = bind(inputs, outputs, true);
    if (problem.is_empty()) return;
    check_memory(problem, true);
    const ContextScope context(device_unless_current(device_of(inputs, outputs)));
    const Machine machine = machine_of(context);
    const Pick pick = choose(problem, machine);
    launch(code_for(problem, pick, machine), problem, pick, machine, stream);
  }

  FusionPlan explain(const Inputs& inputs, const Outputs& outputs) {
    if (const auto* obstacle = std::get_if<std::string>(&form_)) return scheduler_.explain(*obstacle);
    const Problem problem = bind(inputs, outputs, false);
    const Setting setting(*this, device_of(inputs, outputs));
    FusionPlan plan = scheduler_.explain(problem, setting.machine);
    if (plan.executor) plan.schedule = to_string(choose(problem, setting.machine).schedule);
    return plan;
  }

  Artifact compile(const Inputs& inputs, const Outputs& outputs) {
    const Problem problem = bind(inputs, outputs, false);
    const Setting setting(*this, device_of(inputs, outputs));
    return compiler_.compile(request_for(problem, choose(problem, setting.machine)));
  }

  [[nodiscard]] std::vector<Artifact> compile_all(const Inputs& inputs) const {
    const Problem problem = bind(inputs, {}, false);
    const Setting setting(*this, device_of(inputs, {}));
    std::vector<Request> requests;
    for (const auto& [kind, pick] : scheduler_.all_kernels(problem, setting.machine))
      requests.push_back(request_for(kind, pick));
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
    const std::vector<Pick> picks = scheduler_.candidates(problem, machine);
    if (picks.front().generator == &fusion::collective())
      reject("there is nothing to tune, since collective has one schedule");
    std::vector<Variant> variants;
    variants.reserve(picks.size());
    for (const Pick& pick : picks) variants.push_back({to_string(pick.schedule), request_for(problem, pick)});
    Tuning tuning =
        Tuner(std::move(variants), compiler_)
            .tune(
                describe_sizes(problem),
                [&](const Kernel& kernel, std::size_t i) { launch(kernel, problem, picks[i], machine, stream); },
                options);
    std::string key = tuning_key(problem, picks.front(), machine);
    const std::scoped_lock lock(process_mutex());
    winners_.insert_or_assign(std::move(key), picks[tuning.winner]);
    return tuning;
  }

 private:
  using Machine = fusion::Machine;
  using Pick = fusion::Pick;
  using Problem = fusion::Problem;

  /// The machine that a question is about: that of the arrays or of the current context, or else a typical one of the
  /// target. It initialises no driver for arrays that are only described.
  struct Setting {
    Setting(const Impl& fusion, std::optional<int> device) {
      constexpr int sms_of_h100 = 132;
      if (device || Driver::current_gpu()) {
        machine = fusion.machine_of(context.emplace(device_unless_current(device)));
      } else {
        machine = {fusion.target_ ? *fusion.target_ : Target::parse(fusion.compiler_.default_arch()), sms_of_h100};
      }
    }

    std::optional<ContextScope> context;
    Machine machine;
  };

  struct Built {
    fusion::Code code;
    std::uint64_t captures;  ///< How many had begun when it was last requested.
  };

  [[nodiscard]] const fusion::LoweredGraph& form_for(const Inputs& inputs) const {
    if (const auto* obstacle = std::get_if<std::string>(&form_))
      throw fusion::no_executor_error(scheduler_.explain(*obstacle));
    if (const auto& names = graph_.inputs(); inputs.size() != names.size())
      reject("the fusion takes {} inputs ({}), and was given {}", names.size(), join(names, ", "), inputs.size());
    return std::get<fusion::LoweredGraph>(form_);
  }

  [[nodiscard]] Problem bind(const Inputs& inputs, const Outputs& outputs, bool needs_outputs) const {
    const fusion::LoweredGraph& form = form_for(inputs);
    if (outputs.size() != form.outputs.size() && (needs_outputs || !outputs.empty()))
      reject("the fusion has {} outputs, and was given {}", form.outputs.size(), outputs.size());
    Problem problem = fusion::bind(graph_, form, inputs, outputs);
    problem.fast_accumulation = options_.fast_accumulation;
    return problem;
  }

  [[nodiscard]] std::optional<int> device_of(const Inputs& inputs, const Outputs& outputs) const {
    std::optional<int> device;
    std::string_view first;
    const auto see = [&](const ArrayView* array, std::string_view name) {
      if (array == nullptr || !array->device) return;
      if (device && device != array->device)
        reject("{} is on device {}, and {} on {}", first, *device, name, *array->device);
      if (!device) first = name;
      device = array->device;
    };
    for (std::size_t i = 0; i < inputs.size(); ++i) see(std::get_if<ArrayView>(&inputs[i]), graph_.inputs()[i]);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      see(&outputs[i], std::get<fusion::LoweredGraph>(form_).outputs[i].name);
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

  static std::string tuning_key(const Problem& problem, const Pick& usual, const Machine& machine) {
    return fmt::format("{} {} {} {}", usual.generator->spec(problem, usual.schedule), describe_sizes(problem),
                       machine.target.capability, machine.sms);
  }

  Pick choose(const Problem& problem, const Machine& machine) {
    const Pick usual = scheduler_.pick(problem, machine);
    const std::scoped_lock lock(process_mutex());
    if (winners_.empty()) return usual;
    const auto winner = winners_.find(tuning_key(problem, usual, machine));
    return winner == winners_.end() ? usual : winner->second;
  }

  [[nodiscard]] Request request_for(const Problem& problem, const Pick& pick) const {
    Request request = pick.generator->request(problem, pick.schedule);
    if (request.options.arch.empty()) request.options.arch = options_.arch;
    request.generated[digest(request.source)] = "fusion " + pick.generator->spec(problem, pick.schedule);
    return request;
  }

  /// It stays for as long as the fusion does.
  const fusion::Code& code_for(const Problem& problem, const Pick& pick, const Machine& machine) {
    std::pair key(machine.target.capability, pick.generator->spec(problem, pick.schedule));
    const std::uint64_t captures = captures_begun();
    std::unique_lock lock(process_mutex());
    if (const auto found = built_.find(key); found != built_.end() && found->second.captures == captures)
      return found->second.code;
    lock.unlock();
    const Request request = request_for(problem, pick);
    const Artifact artifact = compiler_.compile(request);
    const Built built{request.kernels.empty() ? fusion::Code(Library(artifact))
                                              : fusion::Code(Kernel(artifact, request.kernels[0], compiler_)),
                      captures};
    lock.lock();
    Built& first = built_.try_emplace(std::move(key), built).first->second;
    first.captures = captures;
    return first.code;
  }

  static void launch(const fusion::Code& code, const Problem& problem, const Pick& pick, const Machine& machine,
                     CUstream stream) {
    for (const fusion::Tensor& store : problem.stores) {
      if (store.blocked) clear_padding(problem, store, stream);
    }
    pick.generator->launch(code, problem, pick.schedule, machine, stream);
  }

  /// The hardware multiplies by the padding of blocked scales too, so it must hold no NaN.
  static void clear_padding(const Problem& problem, const fusion::Tensor& scales, CUstream stream) {
    const std::int64_t columns = problem.n / fusion::nvfp4_block_size;
    const std::int64_t bytes = fusion::blocked_size(problem.m, columns);
    if (bytes == problem.m * columns) return;
    const std::int64_t together = scales.batch_stride == bytes ? problem.batch : 1;
    const Driver& driver = Driver::get();
    for (std::int64_t batch = 0; batch < problem.batch; batch += together) {
      driver.check(driver.cuMemsetD8Async(
                       std::bit_cast<CUdeviceptr>(static_cast<char*>(scales.data) + batch * scales.batch_stride), 0,
                       static_cast<std::size_t>(bytes * together), stream),
                   "clear the padding of blocked scales");
    }
  }

  Graph graph_;
  FusionOptions options_;
  Compiler compiler_;
  std::variant<fusion::LoweredGraph, std::string> form_;
  fusion::Scheduler scheduler_;
  std::optional<Target> target_;
  std::map<std::pair<int, std::string>, Built> built_;  ///< By capability and spec. `process_mutex` guards both.
  std::map<std::string, Pick> winners_;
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
