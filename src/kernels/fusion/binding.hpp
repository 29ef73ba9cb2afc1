// Binds the arrays of a call to a lowered graph: checks their dtypes and shapes, and works out the sizes and strides.
// Both functions throw an error that names the array if one does not fit.
#pragma once

#include "kernels/fusion/problem.hpp"

namespace preheat::fusion {

/// Returns the dtype and the shape of each output. It does not check the scales or the epilogue's inputs.
std::vector<ArrayType> output_types(const Graph& graph, const LoweredGraph& lowered,
                                    const std::vector<FusionInput>& inputs);

/// Returns the problem. If `outputs` is empty, the problem has contiguous outputs with no data.
Problem bind(const Graph& graph, const LoweredGraph& lowered, const std::vector<FusionInput>& inputs,
             const std::vector<ArrayView>& outputs);

}  // namespace preheat::fusion
