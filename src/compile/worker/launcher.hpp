// Starts the preheat-worker program, either as a parent worker or as a helper that answers one question and exits.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compile/worker/protocol.hpp"
#include "compile/worker/wait_options.hpp"
#include "util/file.hpp"
#include "util/subprocess.hpp"

namespace preheat {

/// Returns this process's environment variables that NVRTC reads, as sorted NAME=VALUE strings.
std::vector<std::string> compiler_environment();

/// Starts a parent worker. It gets `compiler_environment` and the few other variables that it needs, so that no
/// variable outside the cache key can steer the compiler. A `detached` worker is not a child of this process, which
/// matters inside other people's programs, since they may wait for all of their children.
std::unique_ptr<Subprocess> start_parent_worker(const fs::path& program, std::vector<std::string> compiler_environment,
                                                bool detached);

/// A program that ends before it has answered may have been killed, as for want of memory. It is started this many
/// times in all.
constexpr int max_worker_starts = 3;

/// Checks the first message of a newly started program, and throws if that is not the library's version.
void check_worker_version(const fs::path& program, const std::string& version);
/// Reports that the program has ended before its answer, each time that it was started.
[[noreturn]] void fail_for_no_answer(const fs::path& program);

/// Lists the GPUs by way of a helper process, so that this process does not initialise the driver and may still fork.
DeviceReport query_devices(const fs::path& program);
/// Learns the version of an nvJitLink by way of a helper process, so that this process does not load it.
LinkerReport query_linker(const fs::path& program, const fs::path& nvjitlink, const WaitOptions& wait_options);

}  // namespace preheat
