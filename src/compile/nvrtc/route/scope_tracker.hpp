// Tells whether a place in a source lies in device code or in host code. NVRTC's errors do not say, because it compiles
// every function that has no execution space as a device function.
#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "util/source_walk.hpp"

namespace preheat {

/// Follows the braces of a text one token at a time, and notes the specifiers, such as `__device__` and `template`,
/// that precede each opening brace. It is a heuristic: it parses no C++ and expands no macros. The text must outlive
/// it.
class ScopeTracker {
 public:
  /// Takes the next token.
  void see(std::string_view token);
  /// Stands in for `see` when the next token is under an #if, so that the compiler may or may not read it.
  void skip() { declaration_.unknown_macro = true; }
  /// Takes the next directive, to learn of macros that expand to `__device__` or `__global__`.
  void see(const DirectiveLine& directive);

  /// Returns whether the last token lies in a kernel or a device function, or in the declaration of one. A macro with a
  /// name such as CUTLASS_DEVICE counts as `__device__`.
  [[nodiscard]] bool in_device_function() const { return open_scopes_.back().device || declaration_.device; }
  /// Returns whether the last token lies in a template, which the compiler need not check until it is instantiated.
  [[nodiscard]] bool in_template() const { return open_scopes_.back().templated || declaration_.templated; }
  /// Returns whether the current declaration has `__host__`, and so far nothing that could expand to `__device__`.
  [[nodiscard]] bool is_marked_host_only() const {
    return declaration_.host && !declaration_.device && !declaration_.unknown_macro;
  }
  /// Returns whether the last token, with which `rest` starts, opens the `<<<` of a launch. `operator<<<T>` does not.
  [[nodiscard]] bool is_launch(std::string_view rest) const {
    return rest.starts_with("<<<") && before_last_ != "operator";
  }

 private:
  struct Specifiers {
    bool device = false;
    bool templated = false;
    bool host = false;
    bool unknown_macro = false;  ///< Some token may be a macro that hides another specifier.
  };
  std::vector<Specifiers> open_scopes_{{}};  ///< The file scope and each open brace, with what it inherits.
  std::string_view last_;
  std::string_view before_last_;
  std::set<std::string_view> device_macros_;
  Specifiers declaration_;  ///< The specifiers of the declaration or statement that is being read.
};

/// Returns whether any part of a line, counted from 1, lies in a kernel or a device function.
bool is_in_device_function(std::string_view text, int line);

}  // namespace preheat
