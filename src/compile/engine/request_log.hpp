// The bookkeeping of one request: its record, the hit counters and its line in the trace.
#pragma once

#include <string>

#include <preheat/error.hpp>

#include "cache/miss_reasons.hpp"
#include "compile/action/action.hpp"

namespace preheat {

/// Gathers what the steps of one request report, and turns that into a `Record` when the request ends.
class RequestLog {
 public:
  RequestLog(const Config& config, Warnings& warnings) : config_(config), warnings_(warnings) {}

  /// Notes what the trace is to call the request.
  void set_subject(const Request& request);
  /// Takes over the record of a dependency that has failed, since its error becomes this request's.
  void adopt(const Record& record);

  /// Ends a request that succeeded. If any of its `inputs` was compiled, it counts as compiled, whatever `origin` says.
  Record close(Origin origin, const Artifact::Contents& contents, DependencyResults inputs, bool counts_hit);
  /// Ends a request that failed.
  Record close(const Error& error, DependencyResults inputs);

  Report report;
  MissReasons misses;

 private:
  /// Adds what the record of a dependency says to this one.
  void merge(const Record& dependency);
  /// Fills in the times, and appends to the trace if there is one.
  Record complete(const std::string& outcome, DependencyResults inputs);

  const Config& config_;
  Warnings& warnings_;
  std::string subject_;
  std::string arch_;
};

}  // namespace preheat
