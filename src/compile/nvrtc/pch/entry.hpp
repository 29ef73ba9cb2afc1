#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cache/keys/header_set.hpp"
#include "compile/worker/protocol.hpp"

namespace preheat {

enum class PchEntryKind : std::uint8_t {
  ready,
  refused,    ///< NVRTC makes no PCH of this preamble.
  broken,     ///< The preamble does not compile.
  too_large,  ///< Its PCH passed the size cap.
};

/// What came of precompiling a preamble, with the headers as they were then.
struct PchEntry {
  PchEntryKind kind = PchEntryKind::ready;
  std::string reason;  ///< For all but `ready`.
  PchFile file;
  HeaderSet headers;
  std::vector<std::string> offered;  ///< The names of the in-memory headers, read or not, in order.
  std::string log;                   ///< The preamble's warnings, which a compile that uses the PCH does not print.
  std::string maker;  ///< The name of the source that made it, and the lines of its macros: the compiler may cite them.
  std::map<std::string, int> macro_lines;
  /// If the PCH or its log holds the name or the lines of the source that made it: a digest of those.
  std::string tied_to;
};

/// What the self-test showed of one build of the compiler.
struct SelfTestResult {
  bool pch = false;    ///< A PCH gives the code of a plain compile, and its headers are seen.
  bool names = false;  ///< A PCH shows every name that was looked up.
  std::string detail;  ///< What failed.
};

}  // namespace preheat
