// Goes from the targets that a request names, if any, to those that it is compiled for.
#pragma once

#include <string>

#include <preheat/request.hpp>

#include "compile/gpu_finder.hpp"
#include "cuda/toolchain/image_choice.hpp"

namespace preheat {

/// Chooses the one target of a normalised request that is not for a fatbin. The GPU is looked at only if the request
/// names no target, or several.
WantedImage choose_target(const Request& request, GpuFinder& gpus);

/// Returns the list of a fatbin's targets, with the GPU's in the place of "native".
std::string targets_of_fatbin(const Request& request, GpuFinder& gpus);

}  // namespace preheat
