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
  return std::array{hopper, collective, portable}.at(static_cast<std::size_t>(executor))();
}

}  // namespace

Executor parse_executor(std::string_view text, std::string_view what) {
  return parse_choice<Executor>(executor_names, text, what, Spelling::exact);
}

Error no_executor_error(const FusionPlan& plan) {
  return {ErrorKind::invalid_argument, "no executor takes this fusion\n" + to_string(plan)};
}

Scheduler::Scheduler(const FusionOptions& options) : choice_(options.schedule) {
  for (const Executor executor : executors) {
    const bool wanted = options.force == executor || std::ranges::count(options.enable, executor) != 0;
    if (std::ranges::count(options.disable, executor) != 0) {
      if (wanted)
        reject("{} is both disabled and {}", to_string(executor), options.force == executor ? "forced" : "enabled");
      off_[executor] = "it is disabled";
    } else if (options.force && options.force != executor) {
      off_[executor] = fmt::format("{} is forced", to_string(*options.force));
    } else if (executor == Executor::collective && !wanted) {
      off_[executor] = "it is off unless enabled";
    }
  }
}

Scheduler::Answer Scheduler::ask(Executor executor, const Problem& problem, const Machine& machine,
                                 bool any_size) const {
  if (const auto off = off_.find(executor); off != off_.end()) return off->second;
  const Generator& generator = generator_of(executor);
  if (std::string reason = generator.refuse_kind(problem, machine.target); !reason.empty()) return reason;
  if (std::string reason = any_size ? "" : generator.refuse_arrays(problem); !reason.empty()) return reason;
  if (auto chosen = choice_.among(generator.schedules(problem, machine)); !chosen.empty()) return chosen;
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

std::pair<const Generator*, std::vector<Schedule>> Scheduler::first(const Problem& problem,
                                                                    const Machine& machine) const {
  for (const Executor executor : executors) {
    Answer answer = ask(executor, problem, machine, false);
    if (auto* schedules = std::get_if<0>(&answer)) return {&generator_of(executor), std::move(*schedules)};
  }
  throw no_executor_error(explain(problem, machine));
}

Pick Scheduler::pick(const Problem& problem, const Machine& machine) const {
  const auto [generator, schedules] = first(problem, machine);
  return {generator, schedules.front()};
}

std::vector<Pick> Scheduler::candidates(const Problem& problem, const Machine& machine) const {
  const auto [generator, schedules] = first(problem, machine);
  std::vector<Pick> picks;
  for (const Schedule& schedule : choice_.with_variations(schedules)) picks.push_back({generator, schedule});
  return picks;
}

std::vector<std::pair<Problem, Pick>> Scheduler::all_kernels(const Problem& problem, const Machine& machine) const {
  std::vector<std::pair<Problem, Pick>> kernels;
  std::set<std::string> specs;
  for (const Executor executor : executors) {
    const Generator& generator = generator_of(executor);
    for (const Problem& kind : kinds_of(problem)) {
      const Answer answer = ask(executor, kind, machine, true);
      if (answer.index() != 0) continue;
      for (const Schedule& schedule : std::get<0>(answer)) {
        if (specs.insert(generator.spec(kind, schedule)).second) kernels.emplace_back(kind, Pick{&generator, schedule});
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

FusionPlan Scheduler::explain(const std::string& obstacle) const {
  FusionPlan plan{.reasons = off_};
  for (const Executor executor : executors) plan.reasons.try_emplace(executor, obstacle);
  return plan;
}

}  // namespace fusion
}  // namespace preheat
