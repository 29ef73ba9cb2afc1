#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// Moves to `found` those macros of `unseen` that `text` names outside its comments and literals.
void move_named(std::string_view text, std::set<std::string, std::less<>>& unseen, std::vector<std::string>& found);

/// Those of `task.watched` that are named by a header which the preamble is sure to include.
///
/// A creation has to start again when it meets a header that names a macro which it left out, and by then it may have
/// parsed all the others. Following the #include lines that stand under no condition finds most such macros in a
/// hundredth of the time. It is only a forecast: what it misses, the creation still notices.
std::vector<std::string> find_watched_macros(const Task& task);

}  // namespace preheat
