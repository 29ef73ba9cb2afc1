// How the Hopper kernel divides its work and its shared memory.
#pragma once

#include "kernels/fusion/generator.hpp"
#include "kernels/fusion/tma.hpp"

namespace preheat::fusion {

/// Whether the kernel moves FP8 sums out of the tensor cores after each stage.
inline bool promotes(const Problem& problem) { return problem.is_fp8() && !problem.fast_accumulation; }

/// A load or store that passes through shared memory.
struct Staged {
  const Tensor* tensor;
  std::int64_t columns;  ///< In elements.
  bool is_store;

  /// Of a row of this many values.
  [[nodiscard]] int bytes(int values) const;
  /// Of its part of a buffer, which starts where the widest swizzle does.
  [[nodiscard]] int room(int chunk) const;
};

/// The loads first.
std::vector<Staged> staged_tensors(const Problem& problem);

/// Kernels in packs were compiled with it, so a change needs a new version in the spec.
struct HopperLayout {
  HopperLayout(const Problem& problem, const Schedule& schedule);

  [[nodiscard]] int shared_bytes(int stages) const;

  int stage_bytes;
  bool is_unrolled;  ///< The loop over chunks.
  int chunk = 0;     ///< The columns that an epilogue takes at a time.
  int load_bytes = 0;
  int store_bytes = 0;
  int load_buffers = 1;
  int store_buffers = 1;
  int most_stages = 0;
};

/// Those that suit this kind of problem and leave room for its epilogue, each with its stages.
std::vector<Schedule> hopper_tiles(const Problem& problem);
/// The heuristic.
std::vector<Schedule> hopper_schedules(const Problem& problem, int sms);

}  // namespace preheat::fusion
