// Enumerates the Hopper kernel's schedules, and ranks them by a model of their running time.
#pragma once

#include "kernels/fusion/generator.hpp"

namespace preheat::fusion {

/// Returns a schedule for each tile that suits the operands' layouts and leaves room for two stages beside the
/// epilogue. Each has as many stages as fit, and no cluster or group yet. The problem's sizes play no part.
std::vector<Schedule> hopper_tiles(const Problem& problem);

/// Returns each of those tiles with each shape of cluster, in order of their predicted time.
std::vector<Schedule> hopper_schedules(const Problem& problem, int sm_count);

}  // namespace preheat::fusion
