// Turns a worker's reply into what the user gets: an artifact, or an error that says what to do.
#pragma once

#include <string>

#include "cache/artifact/artifact.hpp"
#include "compile/worker/protocol.hpp"
#include "cuda/toolchain/toolchain.hpp"

namespace preheat {

/// Tells whether the source and its kernels were fine, and only our probes of their parameters were not.
bool only_probes_failed(const Request& request, const Reply& reply);

/// Throws the error for a source that NVRTC has rejected with this log.
[[noreturn]] void report_rejection(const Request& request, const Toolchain& toolchain, const std::string& log);

/// Throws if NVRTC neither compiled the source nor rejected it, as when it crashed or ran out of memory.
void require_verdict(const Request& request, const Reply& reply);

/// Says why the result in `reply` must not be cached, or returns an empty text. `saw_headers` tells whether the
/// worker's hooks saw NVRTC read its files.
std::string find_uncacheable_reason(const Reply& reply, bool saw_headers);

/// Reads the reply to a managed call by the NVRTC of this CUDA release. Throws unless the compile succeeded.
Artifact::Contents read_result(const Request& request, const Toolchain& toolchain, int cuda_version, Reply reply);

}  // namespace preheat
