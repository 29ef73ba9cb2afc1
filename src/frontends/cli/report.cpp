#include "frontends/cli/report.hpp"

#include <cmath>
#include <cstdio>

#include <fmt/format.h>

#include "cuda/types/dtypes.hpp"
#include "frontends/cli/output.hpp"
#include "util/fail.hpp"
#include "util/strings.hpp"

namespace preheat::cli {
namespace {

/// Returns the fields that the result of every compile has, whether it succeeded or not.
Json to_json(bool ok, const Subject& subject, const Record& record, const std::string& log) {
  Json result{{"ok", ok}};
  if (subject.line != 0) result["line"] = subject.line;
  if (!subject.file.empty()) result["file"] = subject.file;
  if (ok && !subject.output.empty()) result["output"] = subject.output;
  if (!subject.written.empty()) result["written"] = subject.written;
  result["origin"] = ok || record.pch ? Json(to_string(record.origin)) : Json();
  result["compiler"] = record.compiler.empty() ? Json() : Json(record.compiler);
  result["backend_reason"] = record.backend_reason;
  result["cache_reason"] = record.cache_reason;
  result["pch"] = record.pch ? Json(to_string(*record.pch)) : Json();
  result["pch_reason"] = record.pch_reason;
  result["pch_bytes"] = record.pch_bytes;
  result["kernels"] = Json::object();
  result["ms"] = Json::object();
  for (const auto& [phase, ms] : record.ms) result["ms"][phase] = std::round(ms * 1000) / 1000;
  result["log"] = log;
  return result;
}

Json to_json(const Subject& subject, const Artifact& artifact) {
  Json result = to_json(true, subject, artifact.record(), artifact.log());
  result["arch"] = artifact.arch();
  result["emit"] = to_string(artifact.emit());
  result["bytes"] = artifact.code().size();
  for (const auto& [expression, symbol] : artifact.kernels()) result["kernels"][expression] = symbol.name;
  return result;
}

Json to_json(const Subject& subject, const Error& error) {
  Json result = to_json(false, subject, error.record(), error.log());
  result["error"] = error.message();
  result["kind"] = to_string(error.kind());
  return result;
}

void add_plan(Json& result, const Graph& graph, const FusionPlan& plan) {
  result["graph"] = to_string(graph);
  result["key"] = graph.key();
  if (plan.executor) {
    result["executor"] = to_string(*plan.executor);
    result["schedule"] = plan.schedule;
  }
  result["reasons"] = Json::object();
  for (const auto& [executor, reason] : plan.reasons) result["reasons"][std::string(to_string(executor))] = reason;
}

std::string summarise(const Record& record) {
  const auto total = record.ms.find("total");
  std::string text = fmt::format("{:.0f} ms", total != record.ms.end() ? total->second : 0.0);
  if (record.origin != Origin::compiler) text += fmt::format(", from {}", to_string(record.origin));
  if (!record.backend_reason.empty()) return text + fmt::format(", by nvcc ({})", record.backend_reason);
  if (record.pch) text += fmt::format(", PCH {} ({})", to_string(*record.pch), record.pch_reason);
  return text;
}

std::string summarise(const Artifact& artifact) {
  return fmt::format("{} for {}, {}, {}", to_string(artifact.emit()), artifact.arch(),
                     format_bytes(artifact.code().size()), summarise(artifact.record()));
}

}  // namespace

void Report::success(const Subject& subject, const Artifact& artifact) const {
  if (json_) {
    Json result = to_json(subject, artifact);
    for (const auto& [expression, fact] : artifact.facts()) {
      result["facts"][expression] = fact.negative ? Json(static_cast<std::int64_t>(fact.bits)) : Json(fact.bits);
    }
    print_json(result);
    return;
  }
  print_lines(stderr, artifact.log());
  std::string text = fmt::format("{}{}{}: {}", subject.file, subject.output.empty() ? "" : " -> ", subject.output,
                                 summarise(artifact));
  for (const auto& [expression, symbol] : artifact.kernels())
    text += fmt::format("\n  {} is {}", expression, symbol.name);
  for (const auto& [expression, fact] : artifact.facts()) {
    text +=
        fmt::format("\n  {} is {}", expression,
                    fact.negative ? std::to_string(static_cast<std::int64_t>(fact.bits)) : std::to_string(fact.bits));
  }
  for (const std::string& array : subject.written) text += "\n  wrote " + array;
  print_lines(subject.output == "-" ? stderr : stdout, text);
}

void Report::bundle(const Subject& subject, const Bundle& bundle) const {
  const Artifact& artifact = bundle.artifact();
  Json result = to_json(subject, artifact);
  result["block"] = {bundle.block().x, bundle.block().y, bundle.block().z};
  result["scratch_bytes"] = bundle.scratch_bytes();
  result["scratch_align"] = bundle.scratch_align();
  std::string text = fmt::format("{}: LTO-IR for {}, with {} bytes of scratch, {}",
                                 subject.output.empty() ? "the bundle" : subject.output, artifact.arch(),
                                 bundle.scratch_bytes(), summarise(artifact.record()));
  for (const Provider& provider : bundle.providers()) {
    result["primitives"].push_back({{"name", provider.name},
                                    {"spec", provider.spec},
                                    {"symbol", provider.symbol},
                                    {"scratch_bytes", provider.scratch_bytes},
                                    {"scratch_align", provider.scratch_align},
                                    {"scratch_offset", provider.scratch_offset}});
    text += fmt::format("\n  {} is {}, and needs {} bytes", provider.name, provider.symbol, provider.scratch_bytes);
  }
  if (!json_) print_lines(stderr, artifact.log());
  print_result(json_, result, text);
}

void Report::fusion(const Graph& graph, const FusionPlan& plan, const FusionWork& work) const {
  Json result = work.artifact ? to_json({.output = work.output}, *work.artifact) : to_json(true, {}, {}, {});
  if (!work.artifact) result["origin"] = nullptr;
  add_plan(result, graph, plan);
  std::vector<std::string> types;
  types.reserve(work.types.size());
  for (const ArrayType& type : work.types)
    types.push_back(fmt::format("{}[{}]", short_name(type.dtype), fmt::join(type.shape, ",")));
  result["outputs"] = types;
  std::string text = fmt::format("{} -> {}\n{}", to_string(graph), join(types, ", "), to_string(plan));
  if (const std::optional<Artifact>& artifact = work.artifact) {
    if (!json_) print_lines(stderr, artifact->log());
    text += fmt::format("\n{}{}{}", work.output, work.output.empty() ? "" : ": ", summarise(*artifact));
  }
  if (work.kernels != 0) {
    result["kernel_count"] = work.kernels;
    if (!work.pack.empty()) result["pack"] = work.pack;
    text += fmt::format("\n{}{}{} kernels serve all sizes", work.pack, work.pack.empty() ? "" : ": ", work.kernels);
  }
  print_result(json_, result, text);
}

void Report::refusal(const Graph& graph, const FusionPlan& plan, const Error& error) const {
  if (!json_) return failure({}, error);
  Json result = to_json({}, error);
  add_plan(result, graph, plan);
  print_json(result);
}

void Report::precompiled(const Subject& subject, const Record& record) const {
  if (json_) {
    print_json(to_json(true, subject, record, {}));
  } else {
    print_lines(stdout, fmt::format("{}: {}, {}", subject.file, format_bytes(record.pch_bytes), summarise(record)));
  }
}

void Report::failure(const Subject& subject, const Error& error) const {
  if (json_) {
    print_json(to_json(subject, error));
    return;
  }
  print_lines(stderr, error.log());
  print_lines(stderr, fmt::format("preheat: {}{}", subject.line != 0 ? fmt::format("line {}: ", subject.line) : "",
                                  error.message()));
}

void Report::findings(std::span<const Finding> findings, bool ok) const {
  Json result{{"ok", ok}, {"checks", Json::array()}};
  for (const Finding& finding : findings) {
    result["checks"].push_back({{"subject", finding.subject},
                                {"health", to_string(finding.health)},
                                {"detail", finding.detail},
                                {"remedy", finding.remedy},
                                {"path", finding.path}});
    if (finding.health == Health::broken) result["error"] = finding.detail;
    if (json_) continue;
    print_lines(stdout, fmt::format("{:<8}{:<14}{}", to_string(finding.health), finding.subject, finding.detail));
    if (!finding.remedy.empty()) print_lines(stdout, fmt::format("{:<22}to mend: {}", "", finding.remedy));
  }
  if (json_) print_json(result);
}

void finish_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail(ErrorKind::system, "cannot write to standard output");
}

}  // namespace preheat::cli
