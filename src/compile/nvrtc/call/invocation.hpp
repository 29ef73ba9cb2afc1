// A request in NVRTC's terms.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <preheat/artifact.hpp>

#include "compile/worker/protocol.hpp"
#include "cuda/toolchain/toolchain.hpp"

namespace preheat {

using Defines = std::map<std::string, std::string>;

/// The same for equal requests, and different for units that may be linked together. No path of this machine is in it.
std::uint32_t seed_of(const Request& request);

/// Where NVRTC looks for the headers of a request that is not verbatim, in order.
std::vector<fs::path> search_path(const Request& request, const Toolchain& toolchain);

/// The flags for a normalised request whose target is set, with `defines` in place of its own.
std::vector<std::string> compiler_flags(const Request& request, const Toolchain& toolchain, const Defines& defines);

/// A task with all but its source, its flags and the request's in-memory headers. Its expressions are the request's
/// kernels, the probes of each, and its facts.
Task bare_task(const Request& request, bool measure_pointees);

/// The request's kernels, from the symbols that a worker returned for such a task.
std::map<std::string, Symbol, std::less<>> read_symbols(const Request& request,
                                                        const std::vector<std::string>& symbols);

std::map<std::string, Fact, std::less<>> read_facts(const Request& request, const std::vector<std::string>& symbols);

/// Such a task's log without what the probes added to it: a kernel that is not found would be reported three times.
std::string without_probe_diagnostics(const Request& request, std::string_view log);

}  // namespace preheat
