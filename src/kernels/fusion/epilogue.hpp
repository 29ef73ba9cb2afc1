// Generates the source of an epilogue from a problem's steps.
#pragma once

#include "kernels/fusion/problem.hpp"

namespace preheat::fusion {

/// Returns statements that set each `out[i]` from the accumulator `acc` and the loads `in[i]`. They name the operations
/// and element types of device/fusion/, so they must stand within the namespace `preheat::fusion::device`.
std::string render_steps(const Problem& problem);

/// Returns the members of the epilogue struct that device/fusion/common.cuh describes. `loads` and `stores` are the
/// kernel's visitor types for the tensors.
std::string render_epilogue(const Problem& problem, const std::vector<std::string>& loads,
                            const std::vector<std::string>& stores);

}  // namespace preheat::fusion
