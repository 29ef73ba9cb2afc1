// Translates a request into NVRTC's flags and name expressions, and NVRTC's answers back.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/artifact.hpp>
#include <preheat/request.hpp>

#include "compile/nvrtc/call/call_style.hpp"
#include "compile/worker/protocol.hpp"
#include "cuda/toolchain/toolchain.hpp"

namespace preheat {

using Defines = std::map<std::string, std::string>;

/// Returns the folders in which NVRTC looks for the headers of a managed call, in order.
std::vector<fs::path> search_path(const Request& request, const Toolchain& toolchain);

/// Returns the flags for a normalised request whose target is set, with `defines` in place of its own macros.
std::vector<std::string> compiler_flags(const Request& request, CallStyle style, const Toolchain& toolchain,
                                        const Defines& defines);

/// Returns a task that still lacks its source, its flags and the request's in-memory headers. Its name expressions are
/// the request's kernels, and for a managed call then the probes of each kernel and the facts.
Task bare_task(const Request& request, CallStyle style, bool measure_pointees);

/// These two read the symbols that a worker returned for the name expressions of a managed task.
std::map<std::string, Symbol, std::less<>> read_symbols(const Request& request,
                                                        const std::vector<std::string>& symbols);
std::map<std::string, Fact, std::less<>> read_facts(const Request& request, const std::vector<std::string>& symbols);

/// Removes from a log what the probes added to it. A kernel that is not found would be reported three times.
std::string without_probe_diagnostics(const Request& request, std::string_view log);

}  // namespace preheat
