#pragma once

#include "compile/worker/protocol.hpp"

namespace preheat {

/// Runs `task.command`, with no shell, in the current directory and the worker's process group. The reply's code is its
/// standard output, and its log its standard error.
Reply run_tool(const Task& task);

}  // namespace preheat
