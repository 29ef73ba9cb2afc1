// The two records that are stored beside PCH files. entry.cpp gives their stored form.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cache/keys/header_set.hpp"
#include "compile/worker/protocol.hpp"

namespace preheat {

/// Says whether an entry has a PCH. The kinds that have none are stored too, so that later requests go straight to a
/// plain compile. The numeric values are part of the stored format.
enum class PchEntryKind : std::uint8_t {
  ready,      ///< The PCH can be used.
  refused,    ///< The preamble compiles, but NVRTC makes no PCH of it, or its PCH would change the result.
  broken,     ///< The preamble does not compile.
  too_large,  ///< The PCH is larger than the whole cache may be.
};

/// Records the outcome of precompiling one variant. It holds only while `headers` are unchanged. The *creator* is the
/// source whose compile made the entry; other sources that use the PCH may have other names and layouts.
struct PchEntry {
  PchEntryKind kind = PchEntryKind::ready;
  std::string reason;  ///< Says why there is no PCH, for every kind but `ready`.
  PchFile file;
  HeaderSet headers;  ///< The headers that the preamble read, and the paths that it tried in vain.
  /// The sorted names of all the creator's in-memory headers, read or not. They tell which of a later request's are
  /// new.
  std::vector<std::string> in_memory_names;
  /// The preamble's warnings. NVRTC prints them only when it creates a PCH, so they are replayed for each use.
  std::string log;
  /// The creator's file name, and the line of each macro that it defines in the PCH. A warning about a redefined macro
  /// cites these, and `Preamble::restore_log` puts the current source's line in their place.
  std::string creator_name;
  std::map<std::string, int> macro_lines;
  /// This is empty if any source of the variant may use the entry. If the PCH or its log depends on the creator's name
  /// or lines, it is the creator's `PchAttempt::source_identity`, and only a source with the same one may.
  std::string source_identity;
};

/// Records what the self-test showed of one build of the compiler.
struct SelfTestResult {
  /// True if a PCH gives the result of a plain compile, and the worker sees which headers NVRTC reads.
  bool pch_works = false;
  /// True if a PCH's `NameTable` holds every name that was looked up. If it does not, no macro can be late.
  bool names_complete = false;
  std::string detail;  ///< Says what failed. It is empty if nothing did.
};

}  // namespace preheat
