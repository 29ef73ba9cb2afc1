// Finds the unused variables that NVIDIA's header libraries leave in PTX, so that they can be removed.
//
// NVRTC makes a device variable of every constant that CCCL and CUTLASS define, which is about a thousand for one sort.
// They make up most of its cubin, and cost time to assemble and to load. Not every unused variable may go, because the
// host can look one up by name with `cuLibraryGetGlobal`. So only the libraries' own are removed, and never the user's.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace preheat {

/// Returns whether a mangled symbol belongs to NVIDIA's header libraries, and cannot be a variable that a user would
/// look up.
bool is_library_symbol(std::string_view symbol);

/// A variable that can be left out, as views into the PTX.
struct DeadVariable {
  std::string_view symbol;
  std::string_view line;  ///< The line of the PTX that defines it, with its line break.
};

/// Returns, in their order in `ptx`, the library variables that nothing there refers to and that are not in `kept`. A
/// `.visible` variable could be used by another module, so it counts as dead only if `ptx` is the whole program.
std::vector<DeadVariable> dead_variables(std::string_view ptx, const std::set<std::string, std::less<>>& kept,
                                         bool whole_program);

/// Returns `ptx` without the lines of `dead`, which must be the result of `dead_variables` for this very text.
std::string remove_dead_variables(std::string_view ptx, const std::vector<DeadVariable>& dead);

}  // namespace preheat
