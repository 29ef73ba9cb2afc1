#pragma once

#include <string>
#include <vector>

namespace preheat {

/// Empty if it is not set.
std::string environment_variable(const char* name);

/// Every variable, as NAME=VALUE.
std::vector<std::string> environment();

}  // namespace preheat
