// A verbatim request is another program's call of NVRTC, which the shim hands on. It gets the workers, the PCH files,
// the caches and the packs, and nothing that would change what NVRTC answers: no default, header, seed or probe of
// ours, no decoding of text, and no trimming of the code.
#pragma once

#include <string>
#include <vector>

#include <preheat/request.hpp>

namespace preheat {

/// Marks such a request. It has no public name, since the shim alone makes them.
constexpr auto verbatim_backend = static_cast<Backend>(0x80);

inline bool is_verbatim(const Request& request) { return request.backend == verbatim_backend; }

/// Makes `request` verbatim, with the options of a call of the NVRTC of this CUDA release. Plain -D and -I options
/// become typed ones, so that variants share a PCH and trees can move; the rest stay flags. The target and the kind of
/// code only label the result. `-pch` becomes `reuse_preamble`. Throws, with the reason, if the call is one to leave to
/// NVRTC itself.
void take_nvrtc_options(Request& request, const std::vector<std::string>& given, int release);

/// Whether some source, or options, could make the compiler read a file, in however roundabout a way.
bool may_read_files(std::string text);

/// Whether the compile can surely read no file, so that nobody need watch it.
bool is_self_contained(const Request& request);

}  // namespace preheat
