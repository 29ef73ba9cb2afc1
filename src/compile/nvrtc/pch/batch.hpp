// What the requests of one batch know of each other's preambles.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "compile/nvrtc/pch/translation_unit.hpp"

namespace preheat {

/// Holds the preambles of the requests that were submitted together. A PCH that two of them share is sure to be reused,
/// so it is made at once and kept as one that is in use, and not as a speculative one. Any thread may use this.
class PchBatch {
 public:
  void add(const TranslationUnit& unit);
  /// Tells whether two or more would use the PCH that `unit` would, given the macros that the headers `read`.
  bool shares_pch(const TranslationUnit& unit, const Names& read);

 private:
  std::mutex mutex_;
  std::map<std::string, std::vector<std::shared_ptr<const Preamble>>> by_domain_;
  /// Counts each variant's users once for a domain and a set of read macros, which keeps a large batch linear.
  std::map<std::pair<std::string, Names>, std::map<std::string, int>> users_;
};

}  // namespace preheat
