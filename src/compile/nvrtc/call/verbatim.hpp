// Reads another program's call of NVRTC, which the shim hands on, as a request. `VerbatimAction` then serves it.
#pragma once

#include <string>
#include <vector>

#include <preheat/request.hpp>

namespace preheat {

/// Fills `request` in from the options of a call of the NVRTC of this CUDA release. Plain -D and -I options become
/// typed ones, so that variants share a PCH and trees can move; the rest stay flags. The target and the kind of code
/// only label the result. `-pch` becomes `reuse_preamble`. Throws, with the reason, if the call is one to leave to
/// NVRTC itself.
void take_nvrtc_options(Request& request, const std::vector<std::string>& given, int release);

/// Tells whether some source or options could make the compiler read a file, in however roundabout a way.
bool may_read_files(std::string text);

/// Tells whether the compile can surely read no file, so that it needs no worker to watch it.
bool is_self_contained(const Request& request);

}  // namespace preheat
