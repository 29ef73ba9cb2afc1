// A worker's reply as the user gets it: an artifact, or an error that says what to do.
#pragma once

#include "cache/artifact/artifact.hpp"
#include "compile/nvrtc/pch/unit.hpp"

namespace preheat {

/// Whether the source and its kernels were fine, and only the questions about their parameters were not.
bool only_probes_failed(const Request& request, const Reply& reply);

/// Throws the error for a source that NVRTC has rejected with this log.
[[noreturn]] void report_rejection(const Request& request, const Toolchain& toolchain, const std::string& log);

/// Throws unless the compile succeeded.
Artifact::Contents read_result(const Unit& unit, const Toolchain& toolchain, Reply reply);

}  // namespace preheat
