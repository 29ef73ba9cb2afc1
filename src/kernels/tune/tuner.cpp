// Implements `Tuner`: look for a stored winner, or else compile every variant, time them, and store the result.
#include <algorithm>
#include <array>
#include <map>
#include <set>

#include <preheat/tuner.hpp>

#include "cache/keys/keys.hpp"
#include "compile/internal_compiler.hpp"
#include "compile/request/request.hpp"
#include "cuda/driver/context.hpp"
#include "kernels/tune/launch_timer.hpp"
#include "kernels/tune/sampling.hpp"
#include "util/fail.hpp"
#include "util/hash.hpp"
#include "util/interruption.hpp"
#include "util/scope_exit.hpp"

namespace preheat {
namespace {

/// Returns the device's part of a record's key, such as "NVIDIA H100 80GB HBM3, sm_90, 132 SMs". The number of SMs is
/// there because a slice of a GPU can have the whole GPU's name.
std::string describe_device(const ContextScope& context) {
  const Driver& driver = context.driver();
  const CUdevice device = context.device();
  return fmt::format("{}, sm_{}, {} SMs", driver.device_name(device), driver.capability(device),
                     driver.attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
}

/// Returns whether an error is the variant's own fault. A broken installation or a cancellation says nothing about the
/// variant, and skipping it for that reason would store a wrong winner.
bool is_variant_failure(const Error& error) {
  constexpr std::array others{ErrorKind::cancelled, ErrorKind::toolchain, ErrorKind::system, ErrorKind::pack};
  return std::ranges::count(others, error.kind()) == 0;
}

/// Runs `step`. If the variant fails in it, this records the reason in the trial; any other error is rethrown. Returns
/// true if the failure may be transient, which a time-out or a crash of the compiler is.
template <class Step>
bool try_variant(Trial& trial, Step step) {
  try {
    step();
    return false;
  } catch (const Error& error) {
    if (!is_variant_failure(error)) throw;
    trial.reason = error.message().empty() ? "it failed" : error.message();
    return error.kind() == ErrorKind::timeout || error.kind() == ErrorKind::crash;
  }
}

std::size_t pick_winner(const std::vector<Trial>& trials) {
  const auto best =
      std::ranges::min_element(trials, {}, [](const Trial& trial) { return trial.ms.value_or(INFINITY); });
  if (best->ms) return static_cast<std::size_t>(best - trials.begin());
  std::string reasons;
  for (const Trial& trial : trials) reasons += fmt::format("\n  {}: {}", trial.name, trial.reason);
  reject("no variant could be timed:{}", reasons);
}

}  // namespace

class Tuner::Impl {
 public:
  Impl(std::vector<Variant> variants, Compiler compiler)
      : variants_(std::move(variants)), compiler_(std::move(compiler)) {
    if (variants_.empty()) reject("a tuner needs at least one variant");
    std::set<std::string_view> names;
    Fields key;
    for (Variant& variant : variants_) {
      if (!names.insert(variant.name).second) reject("two variants are named '{}'", variant.name);
      if (variant.request.kernels.empty()) reject("the variant '{}' names no kernel", variant.name);
      variant.request = normalise(std::move(variant.request));
      key.add("name", variant.name).add("request", request_key(variant.request).digest());
      key.add("target", variant.request.options.arch);
    }
    variants_key_ = key.digest();
  }

  Tuning tune(std::string_view problem, const Launch& launch, const TuneOptions& options) {
    const ContextScope context(options.device);
    // The key counts pack captures, so that a capture that began after a tuning still gets the record and the winner.
    TuningMap::key_type memory_key{context.device(), captures_begun(), problem};
    std::unique_lock lock(process_mutex());
    if (const auto found = tunings_.find(memory_key); found != tunings_.end() && !options.again) return found->second;
    lock.unlock();

    Fields key;
    key.add("device", describe_device(context)).add("problem", problem).add("variants", variants_key_);
    std::optional<Tuning> stored = options.again ? std::nullopt : find_stored(key);
    bool transient_failure = false;
    const Tuning tuning = stored ? std::move(*stored) : measure(context, launch, options, transient_failure);
    InternalCompiler(compiler_).tunings().keep(
        {key.text(), tuning.winner, digest(tuning.kernel.artifact().code()), tuning.trials},
        !stored && !transient_failure);
    lock.lock();
    tunings_.insert_or_assign(std::move(memory_key), tuning).first->second.origin = Origin::memory;
    return tuning;
  }

 private:
  /// The key is the device, the value of `captures_begun()`, and the problem.
  using TuningMap = std::map<std::tuple<CUdevice, std::uint64_t, std::string>, Tuning>;

  [[nodiscard]] Kernel kernel_of(std::size_t index, const Artifact& artifact) const {
    return {artifact, variants_[index].request.kernels.back(), compiler_};
  }

  /// Returns the tuning stored under `key` in a pack or the cache, with its winner compiled. A record from the cache is
  /// valid only if the winner still compiles to the code that was timed. A pack is a snapshot, so its record always is.
  [[nodiscard]] std::optional<Tuning> find_stored(const Fields& key) const {
    const auto found = InternalCompiler(compiler_).tunings().find(key.digest());
    if (!found || found->record.trials.size() != variants_.size()) return std::nullopt;
    const TuningRecord& record = found->record;
    std::optional<Tuning> tuning;
    Trial ignored;
    try_variant(ignored, [&] {
      const Artifact artifact = compiler_.compile(variants_[record.winner].request);
      if (found->origin == Origin::pack || digest(artifact.code()) == record.code)
        tuning = Tuning{kernel_of(record.winner, artifact), record.winner, record.trials, found->origin};
    });
    return tuning;
  }

  /// Compiles the variants in parallel, and appends a trial for each. A variant that fails has no kernel. Timing waits
  /// until all are compiled, because busy cores would disturb the launches.
  std::vector<std::optional<Kernel>> compile_all(std::vector<Trial>& trials, const TuneOptions& options,
                                                 bool& transient_failure) const {
    std::vector<Request> requests(variants_.size());
    std::ranges::transform(variants_, requests.begin(), &Variant::request);
    const std::vector<Job> jobs = compiler_.submit_all(std::move(requests));
    const ScopeExit cancel_rest([&] { std::ranges::for_each(jobs, &Job::cancel); });
    std::vector<std::optional<Kernel>> kernels(jobs.size());
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      while (options.on_progress && !jobs[i].wait_for(Interruptible::interval)) {
        Interruptible::check();
        options.on_progress(static_cast<std::size_t>(std::ranges::count_if(jobs, &Job::done)));
      }
      trials.push_back({variants_[i].name});
      transient_failure |= try_variant(trials[i], [&] { kernels[i] = kernel_of(i, jobs[i].get()); });
    }
    if (options.on_progress) options.on_progress(jobs.size());
    return kernels;
  }

  /// Compiles and times every variant. Sets `transient_failure` if one was skipped that might succeed another time;
  /// such a result is not written to the cache.
  [[nodiscard]] Tuning measure(const ContextScope& context, const Launch& launch, const TuneOptions& options,
                               bool& transient_failure) const {
    std::vector<Trial> trials;
    const std::vector<std::optional<Kernel>> kernels = compile_all(trials, options, transient_failure);
    LaunchTimer timer(context.device());
    std::map<std::size_t, CUstream> streams;
    sample_variants(trials, [&](std::size_t index) {
      const auto launch_it = [&] { launch(kernels[index].value(), index); };
      std::optional<double> ms;
      transient_failure |= try_variant(trials[index], [&] {
        if (!streams.contains(index)) {
          if (options.reset) options.reset();
          streams[index] = timer.warm_up(launch_it);
        }
        ms = timer.time(streams[index], launch_it, options.reset);
      });
      if (!ms) check_context_usable(context, trials[index]);
      return ms;
    });
    const std::size_t winner = pick_winner(trials);
    return {kernels[winner].value(), winner, std::move(trials)};  // NOLINT(bugprone-unchecked-optional-access): it ran
  }

  /// Throws if the failed variant faulted on the GPU. Such an error is sticky: every later call in the context fails
  /// too, so the tuning cannot go on without that variant.
  static void check_context_usable(const ContextScope& context, const Trial& failed) {
    const CUresult result = context.driver().cuCtxSynchronize();
    if (result == CUDA_SUCCESS) return;
    context.driver().fail_to(fmt::format("go on after the variant '{}' ({})", failed.name, failed.reason), result);
  }

  std::vector<Variant> variants_;
  Compiler compiler_;
  std::string variants_key_;
  TuningMap tunings_;  ///< Guarded by `process_mutex`.
};

Tuner::Tuner(std::vector<Variant> variants, Compiler compiler)
    : impl_(std::make_shared<Impl>(std::move(variants), std::move(compiler))) {}

Tuning Tuner::tune(std::string_view problem, const Launch& launch, const TuneOptions& options) const {
  return impl_->tune(problem, launch, options);
}

}  // namespace preheat
