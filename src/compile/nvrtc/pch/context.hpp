// What the choice of a PCH works with, and what a request remembers between attempts. compile.hpp defines the terms.
#pragma once

#include "cache/single_flight.hpp"
#include "compile/action/action.hpp"
#include "compile/action/services.hpp"
#include "compile/nvrtc/pch/batch.hpp"
#include "compile/nvrtc/pch/pch_store.hpp"

namespace preheat {

/// Refers to the services that one compile needs, and to the report that it fills in. It owns none of them.
struct PchContext {
  const Config& config;
  WorkerPool& pool;
  PchStore& store;
  PchBatch& batch;
  Report& report;
};

/// Holds what one request has learned about its PCH. It outlives each attempt, and each wait for another request's PCH.
struct PchProgress {
  /// The movable macros that the headers turned out to read. The domain records them too, but its files may be
  /// unwritable or be removed, and the request must not then make the same mistake again.
  MacroSet read_macros;
  /// Counts the creations that were abandoned at a header which names a late macro.
  int early_stops = 0;
  /// True if the preamble is known to come again. Its PCH is then made at once, and is not speculative.
  bool reuse_expected = false;
  bool made_pch = false;  ///< True if this request has stored a PCH. Using that one does not count as a hit.
  SingleFlight::WaitingSince waiting_since;
};

/// Waits until `group` has loaded NVRTC, and names that compiler in the record. Throws if it does not support the
/// unit's target.
const WorkerInfo& await_nvrtc(WorkerGroup& group, const TranslationUnit& unit, Report& report,
                              const WaitOptions& wait_options);

}  // namespace preheat
