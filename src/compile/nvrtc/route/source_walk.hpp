#pragma once

#include <functional>
#include <string_view>

namespace preheat {

/// A directive anywhere in a text. Both are views into that text.
struct DirectiveLine {
  std::string_view keyword;
  std::string_view rest;  ///< Trimmed, and with its continuation lines and comments.
};

/// Visits, in order, each directive and each token outside directives. Nothing in a comment or a literal is visited.
void walk_source(std::string_view text, const std::function<void(const DirectiveLine&)>& visit_directive,
                 const std::function<void(std::string_view)>& visit_token = {});

}  // namespace preheat
