// NVRTC makes a device variable of every constant that CCCL and CUTLASS define: a thousand for one sort. They are
// most of its cubin, and cost time to assemble and to load.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace preheat {

/// Whether a symbol belongs to NVIDIA's header libraries, and cannot be a variable that a user would look up.
bool is_library_symbol(std::string_view symbol);

struct DeadVariable {
  std::string_view symbol;
  std::string_view line;  ///< That defines it, with its line break.
};

/// Those variables that nothing in `ptx` refers to, and that are not `kept`. One that other modules
/// can see counts only if `ptx` is the whole program.
std::vector<DeadVariable> dead_variables(std::string_view ptx, const std::set<std::string, std::less<>>& kept,
                                         bool whole_program);

/// `ptx` without the lines of `dead`, which are views into it.
std::string without(std::string_view ptx, const std::vector<DeadVariable>& dead);

}  // namespace preheat
