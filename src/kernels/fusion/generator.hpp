// What the scheduler asks of an executor. All but `launch` are pure functions.
#pragma once

#include <preheat/library.hpp>

#include "cuda/toolchain/target.hpp"
#include "kernels/fusion/problem.hpp"
#include "kernels/fusion/schedule.hpp"

namespace preheat::fusion {

struct Machine {
  Target target;
  int sms = 0;
};

/// How many clusters' worth of tiles there are.
inline std::int64_t count_clusters(const Problem& problem, const Schedule& schedule) {
  return problem.batch * ceil_div(problem.m, schedule.tile.m * schedule.cluster.m) *
         ceil_div(problem.n, schedule.tile.n * schedule.cluster.n);
}

using Code = std::variant<Kernel, Library>;

class Generator {
 public:
  virtual ~Generator() = default;

  /// Why it takes no problem with these dtypes and accesses on this target; empty if it takes some.
  [[nodiscard]] virtual std::string refuse_kind(const Problem& problem, const Target& target) const = 0;
  /// Of a kind that it takes: why not with these sizes, strides and addresses; empty if it accepts.
  [[nodiscard]] virtual std::string refuse_arrays(const Problem& problem) const = 0;
  /// At least one, the likely fastest first. Problems of one kind have the same tiles, whatever their sizes.
  [[nodiscard]] virtual std::vector<Schedule> schedules(const Problem& problem, const Machine& machine) const = 0;

  /// All that the kernel depends on, and no size. Packs know the kernel by it, so it names the version of the kernel's
  /// parameters, and whatever is launched under one spec must stay the same in every release.
  [[nodiscard]] virtual std::string spec(const Problem& problem, const Schedule& schedule) const = 0;
  /// One that names no target is given the user's.
  [[nodiscard]] virtual Request request(const Problem& problem, const Schedule& schedule) const = 0;
  /// The device's context is current, and the problem is not empty.
  virtual void launch(const Code& code, const Problem& problem, const Schedule& schedule, const Machine& machine,
                      CUstream_st* stream) const = 0;
};

const Generator& hopper();
const Generator& collective();
const Generator& portable();

}  // namespace preheat::fusion
