// Asks the executors in turn. It is pure: it needs no GPU and no compiler.
#pragma once

#include <preheat/error.hpp>

#include "kernels/fusion/generator.hpp"

namespace preheat::fusion {

Executor parse_executor(std::string_view text, std::string_view what);

/// A kernel, and one way to launch it.
struct Pick {
  const Generator* generator;
  Schedule schedule;
};

class Scheduler {
 public:
  /// Throws if the options contradict each other.
  explicit Scheduler(const FusionOptions& options);

  /// The best of the first executor that accepts. Throws, with every reason, if none does.
  [[nodiscard]] Pick pick(const Problem& problem, const Machine& machine) const;
  /// That, and others for the tuner to try.
  [[nodiscard]] std::vector<Pick> candidates(const Problem& problem, const Machine& machine) const;
  /// One for each kernel that `pick` can give for problems of this kind, with its problem.
  [[nodiscard]] std::vector<std::pair<Problem, Pick>> all_kernels(const Problem& problem, const Machine& machine) const;

  [[nodiscard]] FusionPlan explain(const Problem& problem, const Machine& machine) const;
  /// Of a graph that has no form, for this reason.
  [[nodiscard]] FusionPlan explain(const std::string& obstacle) const;

 private:
  /// Its schedules, or else its reason.
  using Answer = std::variant<std::vector<Schedule>, std::string>;

  [[nodiscard]] Answer ask(Executor executor, const Problem& problem, const Machine& machine, bool any_size) const;
  [[nodiscard]] std::pair<const Generator*, std::vector<Schedule>> first(const Problem& problem,
                                                                         const Machine& machine) const;

  std::map<Executor, std::string> off_;  ///< Each with why.
  ScheduleChoice choice_;
};

/// Of a plan with no executor.
Error no_executor_error(const FusionPlan& plan);

}  // namespace preheat::fusion
