// The schedules that the Hopper kernel offers for a problem, and which of them should be fastest.
#pragma once

#include "kernels/fusion/generator.hpp"

namespace preheat::fusion {

/// Returns a schedule for each kernel that can take the problem's types, with no cluster and no split. It is empty if
/// the epilogue's buffers leave no room for two stages.
std::vector<Schedule> hopper_tiles(const Problem& problem);

/// Returns every way to launch those kernels, with the fastest first. Some tiles have two kernels, which the text of a
/// schedule does not tell apart. The one that suits the sizes less is left out, or with `others` is all that is
/// returned.
std::vector<Schedule> hopper_schedules(const Problem& problem, int sm_count, bool others = false);

/// Returns the schedules of the kernels that earlier releases compiled, with the fastest first.
std::vector<Schedule> hopper_version_1_schedules(const Problem& problem, int sm_count);

/// Returns whether a tile of 128 rows can use the ping-pong schedule, in which one warp group holds all of it. Widths
/// from 128 to 192 can, unless FP8 promotion needs registers too. The widest leaves so few that its epilogue must be
/// modest. Even then the assembler has no room to interleave the elements' arithmetic, so the narrower ones often win.
bool fits_tall_ping_pong(const Problem& problem, Extent tile);

}  // namespace preheat::fusion
