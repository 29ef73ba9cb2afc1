// Runs an external program, such as nvcc or nvdisasm, from a worker, so that it gets the same time-outs, cancellation
// and clean-up as a compile.
#pragma once

#include "compile/worker/protocol.hpp"

namespace preheat {

/// Runs `task.command` without a shell, in the current directory and the worker's process group. The reply's `code` is
/// the standard output and its `log` the standard error. An exit status other than 0 gives `Outcome::rejected`.
Reply run_tool(const Task& task);

}  // namespace preheat
