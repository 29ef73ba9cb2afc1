// Removes unused library variables from PTX in the middle of a compile or a link.
#pragma once

#include <set>
#include <string>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// While it lives, a PtxTap intercepts the PTX that NVRTC or nvJitLink passes to its built-in assembler, and blanks out
/// the dead variables, which cuda/binary/dead_variables.hpp explains.
///
/// Neither library has a hook between those two stages. But both call `strlen` on the finished PTX, and the worker
/// interposes that function. The text is edited in place, with spaces, so that its length and line numbers do not
/// change. If a release stops calling `strlen`, its code is larger but still correct.
class PtxTap {
 public:
  /// Set `whole_program` only if no other module can refer to this one's variables.
  PtxTap(const Task& task, bool whole_program);
  PtxTap(const PtxTap&) = delete;
  PtxTap& operator=(const PtxTap&) = delete;
  ~PtxTap();

  /// Blanks out the dead variables of `text`. The interposed `strlen` calls this.
  void intercept(char* text, std::size_t size);
  /// Returns `ptx` without its dead variables. This is for tasks whose result is PTX, which reaches no assembler.
  std::string make_lean(std::string_view ptx);

  /// Returns the first PTX that was intercepted, without its dead variables.
  [[nodiscard]] const std::string& first_ptx() const { return first_ptx_; }
  /// Returns whether this variable was removed.
  [[nodiscard]] bool dropped(const std::string& symbol) const { return dropped_.contains(symbol); }

 private:
  std::set<std::string, std::less<>> kept_;
  bool whole_program_;
  std::string first_ptx_;
  std::set<std::string> dropped_;
};

}  // namespace preheat
