// What the choice of a PCH works with, and what it remembers between tries.
#pragma once

#include "cache/single_flight.hpp"
#include "compile/action/action.hpp"
#include "compile/action/services.hpp"
#include "compile/nvrtc/pch/batch.hpp"
#include "compile/nvrtc/pch/pch_store.hpp"

namespace preheat {

/// The surroundings of one compile.
struct PchContext {
  const Config& config;
  WorkerPool& pool;
  PchStore& store;
  PchBatch& batch;
  Report& report;
};

/// What one request has learned about its PCH. It outlives each attempt, and each wait for another's PCH.
struct PchProgress {
  Names read_macros;       ///< The movable macros that the headers turned out to read.
  int early_stops = 0;     ///< How many creations were given up at a header that names a late macro.
  bool wants_pch = false;  ///< The preamble is known to come again, so its PCH would not be speculative.
  bool made_pch = false;
  SingleFlight::WaitingSince waiting_since;
};

/// Waits until `group` has loaded NVRTC, and names that compiler in the record. Throws if it does not know the unit's
/// target.
const WorkerInfo& await_nvrtc(WorkerGroup& group, const TranslationUnit& unit, Report& report,
                              const WaitOptions& wait_options);

}  // namespace preheat
