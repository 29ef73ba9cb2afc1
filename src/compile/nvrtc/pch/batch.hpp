// Tells which requests of one batch would share a PCH.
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
  /// Tells whether two or more requests of the batch have the same domain and variant as `unit`. `read` holds the
  /// movable macros that the headers are known to read.
  bool shares_pch(const TranslationUnit& unit, const MacroSet& read);

 private:
  std::mutex mutex_;
  std::map<std::string, std::vector<std::shared_ptr<const Preamble>>> by_domain_;
  /// For a domain and a set of read macros, holds the number of requests of each variant. Counting them anew at each
  /// call would take quadratic time in a large batch.
  std::map<std::pair<std::string, MacroSet>, std::map<std::string, int>> user_counts_;
};

}  // namespace preheat
