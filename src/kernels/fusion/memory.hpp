// Checks, before a launch, that a problem's outputs do not alias anything that the kernel reads or writes.
#pragma once

#include "kernels/fusion/problem.hpp"

namespace preheat::fusion {

/// Throws if a tensor has a null address, or if an output may overlap itself or another tensor. The problem must not be
/// empty. With `allow_in_place`, an output may be exactly the same array as an input of the epilogue; that is safe
/// because a kernel reads each element before it writes it.
void check_memory(const Problem& problem, bool allow_in_place);

}  // namespace preheat::fusion
