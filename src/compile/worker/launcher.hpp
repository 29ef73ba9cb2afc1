// Starts the worker program in each of its roles.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compile/worker/protocol.hpp"
#include "compile/worker/wait_options.hpp"
#include "util/file.hpp"
#include "util/subprocess.hpp"

namespace preheat {

/// The variables of this process that NVRTC reads, as sorted NAME=VALUE.
std::vector<std::string> compiler_environment();

/// Starts a parent worker, with no variables of the caller's but those that it needs.
/// One that is `detached` is no child of this process, whose own code may wait for all its children.
std::unique_ptr<Subprocess> start_parent_worker(const fs::path& program, std::vector<std::string> compiler_environment,
                                                bool detached);

/// The program's first answer, once its version has been checked.
std::string first_answer(const Subprocess& worker, const fs::path& program, const WaitOptions& wait_options);

/// Asks a helper process, so that this one initialises no driver and may still fork.
DeviceReport query_devices(const fs::path& program);
LinkerReport query_linker(const fs::path& program, const fs::path& nvjitlink);

}  // namespace preheat
