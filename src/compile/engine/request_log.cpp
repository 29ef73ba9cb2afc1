#include "compile/engine/request_log.hpp"

#include <array>

#include "util/count.hpp"
#include "util/trace.hpp"

namespace preheat {

void RequestLog::set_subject(const Request& request) {
  if (config_.trace.empty()) return;
  subject_ = request.kernels.empty() ? request.name : request.name + ": " + request.kernels.front();
  arch_ = request.options.arch;
}

void RequestLog::adopt(const Record& record) {
  report.record = record;
  misses.text = record.cache_reason;
}

Record RequestLog::close(Origin origin, const Artifact::Contents& contents, DependencyResults inputs, bool counts_hit) {
  Record& record = report.record;
  record.origin = origin;
  for (const DependencyResult& input : inputs) merge(input.artifact.record());
  if (record.origin != Origin::compiler) {
    constexpr std::array hits{&Counters::memory_hits, &Counters::disk_hits, &Counters::remote_hits,
                              &Counters::pack_hits};
    if (counts_hit) count(hits.at(static_cast<std::size_t>(record.origin) - 1));
    // What earlier tries noted of misses and of the PCH does not describe a hit.
    record = {.origin = record.origin, .backend_reason = record.backend_reason};
    misses = {};
  }
  record.compiler = describe_producer(contents);
  return complete("ok", inputs);
}

Record RequestLog::close(const Error& error, DependencyResults inputs) { return complete(error.message(), inputs); }

void RequestLog::merge(const Record& dependency) {
  Record& record = report.record;
  if (record.backend_reason.empty()) record.backend_reason = dependency.backend_reason;
  if (dependency.origin != Origin::compiler) return;
  record.origin = Origin::compiler;
  misses.add(dependency.cache_reason);
  if (record.pch) return;
  record.pch = dependency.pch;
  record.pch_reason = dependency.pch_reason;
  record.pch_bytes = dependency.pch_bytes;
}

Record RequestLog::complete(const std::string& outcome, DependencyResults inputs) {
  Record& record = report.record;
  record.cache_reason = misses.text;
  record.ms = report.timeline.milliseconds();
  for (const DependencyResult& input : inputs) {
    const auto& spent = input.artifact.record().ms;
    for (const char* phase : {"compile", "pch_create"}) {
      if (spent.contains(phase)) record.ms[phase] += spent.at(phase);
    }
  }
  if (config_.trace.empty()) return record;
  try {
    append_trace(config_.trace, subject_, report.timeline,
                 {{"arch", arch_},
                  {"result", outcome},
                  {"origin", std::string(to_string(record.origin))},
                  {"cache_reason", record.cache_reason},
                  {"backend_reason", record.backend_reason},
                  {"pch", std::string(record.pch ? to_string(*record.pch) : "")},
                  {"pch_reason", record.pch_reason}});
  } catch (const Error& trouble) {
    warnings_.once("trace", trouble.message() + " (PREHEAT_TRACE)");
  }
  return record;
}

}  // namespace preheat
