// Which kind of function a place in the source lies in. NVRTC cannot tell, since it takes every unmarked function for
// a device function.
#pragma once

#include <set>
#include <string_view>
#include <vector>

#include "util/source_walk.hpp"

namespace preheat {

/// Follows the braces of a text, one token at a time. The text must outlive it.
class ScopeTracker {
 public:
  void see(std::string_view token);
  /// Takes the place of `see` for a token that the compiler may or may not read.
  void skip() { head_.unknown_macro = true; }
  /// Learns of a macro that stands for `__device__` or `__global__`.
  void see(const DirectiveLine& directive);

  /// Whether the last token lies in a kernel or a device function, or in the declaration of one. The mark may be a
  /// macro with a name such as CUTLASS_DEVICE.
  [[nodiscard]] bool in_device_function() const { return open_.back().device || head_.device; }
  /// Likewise for a template, which the compiler need not look into until it is used.
  [[nodiscard]] bool in_template() const { return open_.back().templated || head_.templated; }
  /// Whether the declaration that is being read has `__host__`, and so far nothing that could stand for `__device__`.
  [[nodiscard]] bool is_marked_host_only() const { return head_.host && !head_.device && !head_.unknown_macro; }
  /// Whether the last token, which starts `rest`, opens the configuration of a launch. `operator<<<T>` does not.
  [[nodiscard]] bool is_launch(std::string_view rest) const {
    return rest.starts_with("<<<") && before_last_ != "operator";
  }

 private:
  struct Marks {
    bool device = false;
    bool templated = false;
    bool host = false;
    bool unknown_macro = false;
  };
  std::vector<Marks> open_{{}};  ///< For each open brace, with what it inherits.
  std::string_view last_;
  std::string_view before_last_;
  std::set<std::string_view> device_macros_;
  Marks head_;  ///< Of the declaration or statement that is being read.
};

/// Whether any of a line, counted from 1, lies in a kernel or a device function.
bool is_in_device_function(std::string_view text, int line);

}  // namespace preheat
