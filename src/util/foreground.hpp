#pragma once

#include <string>
#include <vector>

namespace preheat {

/// Runs a user's command, found on PATH, with this process's streams and variables. Meanwhile the signals that would
/// end this process reach the command instead, once. Returns its status, as `waitpid` gives it. Throws if it cannot
/// start.
int run_in_foreground(const std::vector<std::string>& command);

}  // namespace preheat
