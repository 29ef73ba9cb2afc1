#pragma once

#include <set>
#include <string>

#include "compile/worker/protocol.hpp"

namespace preheat {

/// While it lives, it sees the PTX that NVRTC or nvJitLink hands to its assembler, and blanks the dead variables
/// (cuda/binary/dead_variables.hpp) out of it. Neither library offers that, but both take the text's length with
/// `strlen`, which this program exports. Should a release not, its code is only larger.
class PtxTap {
 public:
  PtxTap(const Task& task, bool whole_program);
  PtxTap(const PtxTap&) = delete;
  PtxTap& operator=(const PtxTap&) = delete;
  ~PtxTap();

  void see(char* text, std::size_t size);
  /// For PTX that is itself the result.
  std::string make_lean(std::string_view ptx);

  /// The first that was seen, without its dead variables.
  [[nodiscard]] const std::string& first() const { return first_; }
  [[nodiscard]] bool dropped(const std::string& symbol) const { return dropped_.contains(symbol); }

 private:
  std::set<std::string, std::less<>> kept_;
  bool whole_program_;
  std::string first_;
  std::set<std::string> dropped_;
};

}  // namespace preheat
