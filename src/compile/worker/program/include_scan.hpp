// Searches headers for the macros that were left out of a new PCH (`Task::watched`).
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// Moves from `unseen` to `found` each macro that `text` names outside its comments and literals.
void find_named_macros(std::string_view text, std::set<std::string, std::less<>>& unseen,
                       std::vector<std::string>& found);

/// Returns the macros of `task.watched` that are named by a header which the preamble is sure to include.
///
/// The making of a PCH has to start again when it meets a header that names a watched macro, and by then NVRTC may have
/// parsed all the other headers. Following just the unconditional #include lines finds most such macros in a hundredth
/// of that time. The scan may safely miss some, because `FileView` and the `NameTable` still catch them.
std::vector<std::string> find_watched_macros(const Task& task);

}  // namespace preheat
