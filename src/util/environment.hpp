// Reads the environment variables of this process.
#pragma once

#include <string>
#include <vector>

namespace preheat {

/// Returns the variable's value, or an empty string if it is not set.
std::string environment_variable(const char* name);

/// Returns every variable, each as NAME=VALUE.
std::vector<std::string> environment();

}  // namespace preheat
