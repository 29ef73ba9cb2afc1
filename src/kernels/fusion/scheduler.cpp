#include "kernels/fusion/scheduler.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/format.h>

#include "util/choice.hpp"

namespace preheat {
namespace {

constexpr std::array executor_names{"hopper", "collective", "portable"};
constexpr std::array executors{Executor::hopper, Executor::collective, Executor::portable};

}  // namespace

std::string_view to_string(Executor executor) { return executor_names.at(static_cast<std::size_t>(executor)); }

std::string to_string(const FusionPlan& plan) {
  std::vector<std::string> lines;
  for (const Executor executor : executors) {
    const auto reason = plan.reasons.find(executor);
    lines.push_back(fmt::format("{}: {}", to_string(executor),
                                reason != plan.reasons.end() ? reason->second
                                : executor == plan.executor  ? "chosen, with " + plan.schedule
                                                             : "accepts too"));
  }
  return join(lines, "\n");
}

namespace fusion {
namespace {

const Generator& generator_of(Executor executor) {
  return std::array{hopper_generator, collective_generator, portable_generator}.at(
      static_cast<std::size_t>(executor))();
}

}  // namespace

Executor parse_executor(std::string_view text, std::string_view what) {
  return parse_choice<Executor>(executor_names, text, what, Spelling::exact);
}

Error no_executor_error(const FusionPlan& plan) {
  return {ErrorKind::invalid_argument, "no executor takes this fusion\n" + to_string(plan)};
}

Scheduler::Scheduler(const FusionOptions& options) : override_(options.schedule) {
  for (const Executor executor : executors) {
    const bool wanted = options.force == executor || std::ranges::count(options.enable, executor) != 0;
    if (std::ranges::count(options.disable, executor) != 0) {
      if (wanted)
        reject("{} is both disabled and {}", to_string(executor), options.force == executor ? "forced" : "enabled");
      disabled_[executor] = "it is disabled";
    } else if (options.force && options.force != executor) {
      disabled_[executor] = fmt::format("{} is forced", to_string(*options.force));
    } else if (executor == Executor::collective && !wanted) {
      disabled_[executor] = "it is off unless enabled";
    }
  }
}

Scheduler::Answer Scheduler::ask(Executor executor, const Problem& problem, const Machine& machine,
                                 bool any_size) const {
  if (const auto off = disabled_.find(executor); off != disabled_.end()) return off->second;
  const Generator& generator = generator_of(executor);
  if (std::string reason = generator.rejection_for_types(problem, machine.target); !reason.empty()) return reason;
  if (std::string reason = any_size ? "" : generator.rejection_for_arrays(problem); !reason.empty()) return reason;
  if (auto chosen = override_.apply_to(generator.schedules(problem, machine)); !chosen.empty()) return chosen;
  std::set<std::string> tiles;
  std::set<std::string> clusters;
  for (const Schedule& offered : generator.schedules(problem, machine)) {
    tiles.insert(fmt::format("{}x{}", offered.tile.m, offered.tile.n) +
                 (offered.stages == 0 ? "" : fmt::format(" (up to {} stages)", offered.stages)));
    clusters.insert(fmt::format("{}x{}", offered.cluster.m, offered.cluster.n));
  }
  return fmt::format("it has no such schedule for these arrays; its tiles are {}, and its clusters {}",
                     fmt::join(tiles, ", "), fmt::join(clusters, ", "));
}

std::pair<const Generator*, std::vector<Schedule>> Scheduler::first_to_accept(const Problem& problem,
                                                                              const Machine& machine) const {
  for (const Executor executor : executors) {
    Answer answer = ask(executor, problem, machine, false);
    if (auto* schedules = std::get_if<0>(&answer)) return {&generator_of(executor), std::move(*schedules)};
  }
  throw no_executor_error(explain(problem, machine));
}

KernelChoice Scheduler::pick(const Problem& problem, const Machine& machine) const {
  const auto [generator, schedules] = first_to_accept(problem, machine);
  return {generator, schedules.front()};
}

std::vector<KernelChoice> Scheduler::candidates(const Problem& problem, const Machine& machine) const {
  const auto [generator, schedules] = first_to_accept(problem, machine);
  std::vector<KernelChoice> choices;
  for (const Schedule& schedule : override_.with_variations(schedules)) choices.push_back({generator, schedule});
  return choices;
}

std::vector<std::pair<Problem, KernelChoice>> Scheduler::all_kernels(const Problem& problem,
                                                                     const Machine& machine) const {
  std::vector<std::pair<Problem, KernelChoice>> kernels;
  std::set<std::string> specs;
  for (const Executor executor : executors) {
    const Generator& generator = generator_of(executor);
    for (const Problem& variant : broadcast_variants(problem)) {
      const Answer answer = ask(executor, variant, machine, true);
      if (answer.index() != 0) continue;
      for (const Schedule& schedule : std::get<0>(answer)) {
        if (specs.insert(generator.spec(variant, schedule)).second)
          kernels.emplace_back(variant, KernelChoice{&generator, schedule});
      }
    }
  }
  if (kernels.empty()) throw no_executor_error(explain(problem, machine));
  return kernels;
}

FusionPlan Scheduler::explain(const Problem& problem, const Machine& machine) const {
  FusionPlan plan;
  for (const Executor executor : executors) {
    const Answer answer = ask(executor, problem, machine, false);
    if (const auto* reason = std::get_if<std::string>(&answer)) {
      plan.reasons[executor] = *reason;
    } else if (!plan.executor) {
      plan.executor = executor;
      plan.schedule = to_string(std::get<0>(answer).front());
    }
  }
  return plan;
}

FusionPlan Scheduler::explain(const std::string& unsupported_reason) const {
  FusionPlan plan{.reasons = disabled_};
  for (const Executor executor : executors) plan.reasons.try_emplace(executor, unsupported_reason);
  return plan;
}

}  // namespace fusion
}  // namespace preheat
