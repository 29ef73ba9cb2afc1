// The interface behind each `Executor`. To add an executor, implement `Generator` and list it in scheduler.cpp.
#pragma once

#include <preheat/library.hpp>

#include "cuda/toolchain/target.hpp"
#include "kernels/fusion/problem.hpp"
#include "kernels/fusion/schedule.hpp"

namespace preheat::fusion {

/// All that scheduling knows about the GPU.
struct Machine {
  Target target;
  int sm_count = 0;
};

/// Returns the number of cluster tiles in the whole batch. A cluster tile is what one cluster computes at a time.
inline std::int64_t count_cluster_tiles(const Problem& problem, const Schedule& schedule) {
  return problem.batch * ceil_div(problem.m, schedule.tile.m * schedule.cluster.m) *
         ceil_div(problem.n, schedule.tile.n * schedule.cluster.n);
}

/// What a generator's request compiles to: a kernel, or a shared library that launches its own kernel.
using KernelCode = std::variant<Kernel, Library>;

/// Decides whether it can run a problem, offers schedules for it, writes the kernel's source, and launches the kernel.
/// A generator has no state, and neither compiles nor caches. All but `launch` are pure functions, which need no GPU.
///
/// A rejection is a clause that `explain` prints after the executor's name, or an empty string if there is none.
class Generator {
 public:
  virtual ~Generator() = default;

  /// Returns why it can run no problem with these dtypes and broadcasts on this target, whatever the sizes. Compiling
  /// ahead asks only this, since the sizes are not known then.
  [[nodiscard]] virtual std::string rejection_for_types(const Problem& problem, const Target& target) const = 0;
  /// Returns why it cannot run these sizes, strides and addresses, given that it accepts the types.
  [[nodiscard]] virtual std::string rejection_for_arrays(const Problem& problem) const = 0;
  /// Returns at least one schedule, with the one that should be fastest first. The sizes may change the order but not
  /// the set of tiles, so that a pack which was made for some sizes serves all.
  [[nodiscard]] virtual std::vector<Schedule> schedules(const Problem& problem, const Machine& machine) const = 0;

  /// Returns a text that states all that the compiled kernel depends on, and no size. Packs identify a kernel by this
  /// text in place of its source, so a later release launches kernels that an earlier one compiled. The text therefore
  /// includes a version, which must change whenever the kernel's parameters or the way to launch it do.
  [[nodiscard]] virtual std::string spec(const Problem& problem, const Schedule& schedule) const = 0;
  /// Returns the request that compiles the kernel. If it names no target, the caller fills in the user's.
  [[nodiscard]] virtual Request request(const Problem& problem, const Schedule& schedule) const = 0;
  /// Launches the kernel. The device's context must be current, and the problem must not be empty.
  virtual void launch(const KernelCode& code, const Problem& problem, const Schedule& schedule, const Machine& machine,
                      CUstream_st* stream) const = 0;
};

const Generator& hopper_generator();
const Generator& collective_generator();
const Generator& portable_generator();

}  // namespace preheat::fusion
