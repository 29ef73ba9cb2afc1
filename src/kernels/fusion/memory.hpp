#pragma once

#include "kernels/fusion/problem.hpp"

namespace preheat::fusion {

/// Of a problem that is not empty: throws if a tensor has no memory, or an output may overlap itself or another tensor.
/// With `in_place`, an output may be the very array of a load, since each element is read before it is written.
void check_memory(const Problem& problem, bool in_place);

}  // namespace preheat::fusion
