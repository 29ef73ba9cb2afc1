#include "compile/nvrtc/route/scope_tracker.hpp"

#include <algorithm>
#include <utility>

#include "compile/request/diagnostics.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

bool looks_like_macro(std::string_view token) {
  return token.size() > 1 && std::ranges::none_of(token, [](char c) { return c >= 'a' && c <= 'z'; });
}

bool marks_device_code(std::string_view token) {
  return token == "__global__" || token == "__device__" || token == "__launch_bounds__" ||
         (looks_like_macro(token) &&
          (contains(token, "DEVICE") || contains(token, "GLOBAL") || token.ends_with("KERNEL")));
}

}  // namespace

void ScopeTracker::see(std::string_view token) {
  before_last_ = std::exchange(last_, token);
  if (token == "{") open_scopes_.push_back({in_device_function(), in_template()});
  if (token == "}" && open_scopes_.size() > 1) open_scopes_.pop_back();
  if (token == "{" || token == "}" || token == ";") declaration_ = {};
  declaration_.device = declaration_.device || marks_device_code(token) || device_macros_.contains(token);
  declaration_.host = declaration_.host || token == "__host__";
  declaration_.unknown_macro = declaration_.unknown_macro || looks_like_macro(token) ||
                               (token.starts_with('_') && token != "__host__" && !contains(token, "inline"));
  declaration_.templated = declaration_.templated || token == "template" || token == "auto";
}

void ScopeTracker::see(const DirectiveLine& directive) {
  if (directive.keyword == "define" &&
      (contains(directive.rest, "__device__") || contains(directive.rest, "__global__")))
    device_macros_.insert(leading_identifier(directive.rest));
}

bool is_in_device_function(std::string_view text, int line) {
  const std::string_view wanted = line_of(text, line);
  ScopeTracker scopes;
  bool found = false;
  const auto visit = [&](std::string_view token) {
    const bool is_on_line = token.data() >= wanted.data();
    found = found || (is_on_line && scopes.in_device_function());
    scopes.see(token);
  };
  if (!wanted.empty())
    walk_source({text.begin(), wanted.end()}, [&](const DirectiveLine& directive) { scopes.see(directive); }, visit);
  return found;
}

}  // namespace preheat
