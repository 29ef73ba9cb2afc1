#include "jit/result.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/strings.hpp"
#include "model/log.hpp"
#include "model/signature.hpp"
#include "model/verbatim.hpp"
#include "toolchain/target.hpp"
#include "worker/invocation.hpp"

namespace preheat {
namespace {

std::string missing_header_advice(std::string_view error, const Toolchain& toolchain) {
  if (contains(error, "\"cute/") || contains(error, "\"cutlass/") || contains(error, "/fixes/cut")) {
    if (toolchain.cutlass_headers.empty())
      return "CUTLASS's headers were not found: pip install nvidia-cutlass, or set PREHEAT_CUTLASS_ROOT";
  } else if (const auto wheels = toolchain.cuda.missing_wheels(contains(error, "\"curand")); !wheels.empty()) {
    return fmt::format("this CUDA installation lacks {}; see `preheat doctor`", join(wheels, ", "));
  }
  return {};
}

std::string advice(std::string_view log, const Request& request, const Toolchain& toolchain) {
  const Target target = Target::parse(request.options.arch);
  if (target.suffix.empty() && target.capability >= 90 && contains(log, "not supported on .target")) {
    return fmt::format("instructions that belong to one architecture need its own target: try {}a", target.real());
  }
  const std::string_view error = first_error(log);
  if (contains(error, "open source file")) return missing_header_advice(error, toolchain);
  if (contains(error, "gpu-architecture")) return fmt::format("this NVRTC has no target {}", target.real());
  return {};
}

/// The fact that the log's first error points at; null if it points at none.
const std::string* blamed_fact(const Request& request, std::string_view log) {
  const auto found = std::ranges::find(request.facts, blamed_expression(log), fact_expression);
  return found == request.facts.end() ? nullptr : &*found;
}

[[noreturn]] void report_rejection(const Request& request, const Toolchain& toolchain, const std::string& log) {
  const std::string_view error = first_error(log);
  std::string message = fmt::format("{} did not compile for {}", request.name, request.options.arch);
  if (const std::string* fact = blamed_fact(request, log)) {
    fail(ErrorKind::compile, "{} cannot give the fact '{}': {}", request.name, *fact,
         error.substr(error.find("): ") + 3));
  }
  if (const std::string_view kernel = blamed_expression(log); !kernel.empty()) {
    message = fmt::format("{} has no kernel '{}': {}", request.name, kernel, error.substr(error.find("): ") + 3));
  } else if (!error.empty()) {
    message += fmt::format(": {}", error);
  }
  if (const std::string hint = advice(log, request, toolchain); !hint.empty()) message += "; " + hint;
  throw Error(ErrorKind::compile, message, log);
}

bool only_questions_failed(const Request& request, const Reply& reply) {
  return reply.outcome == Outcome::rejected && !first_error(reply.log).empty() &&
         first_error(without_probe_diagnostics(request, reply.log)).empty();
}

Artifact::Contents read_verbatim(const Unit& unit, Reply reply) {
  const Request& request = unit.request;
  Artifact::Contents contents{.code = std::move(reply.code),
                              .emit = request.emit,
                              .arch = request.options.arch,
                              .cuda_version = unit.cuda_version,
                              .log = std::move(reply.log),
                              .status = reply.status,
                              .other_code = std::move(reply.other_code)};
  for (std::size_t i = 0; i < reply.symbols.size(); ++i)
    contents.lowered_names[request.kernels.at(i)] = reply.symbols[i];
  return contents;
}

}  // namespace

bool only_probes_failed(const Request& request, const Reply& reply) {
  return !request.kernels.empty() && only_questions_failed(request, reply) &&
         blamed_fact(request, reply.log) == nullptr;
}

Artifact::Contents read_result(const Unit& unit, const Toolchain& toolchain, Reply reply) {
  const Request& request = unit.request;
  if (is_verbatim(request) && (reply.outcome == Outcome::compiled || reply.outcome == Outcome::rejected))
    return read_verbatim(unit, std::move(reply));
  std::string log = only_questions_failed(request, reply) ? reply.log : without_probe_diagnostics(request, reply.log);
  if (reply.outcome == Outcome::rejected) report_rejection(request, toolchain, log);
  if (reply.outcome == Outcome::out_of_memory) {
    fail(ErrorKind::crash,
         "the compiler passed its memory limit of {} on {} and was stopped; PREHEAT_WORKER_MEMORY sets it", reply.cause,
         request.name);
  }
  if (reply.outcome != Outcome::compiled) {
    throw Error(ErrorKind::crash, fmt::format("the compiler failed on {}: {}", request.name, reply.cause), log);
  }
  if (reply.code.empty()) {
    throw Error(ErrorKind::invalid_argument,
                fmt::format("NVRTC made no {} of {}; a flag has asked it for something else", to_string(request.emit),
                            request.name),
                log);
  }
  return {.code = std::move(reply.code),
          .emit = request.emit,
          .arch = request.options.arch,
          .cuda_version = unit.cuda_version,
          .kernels = read_symbols(request, reply.symbols),
          .log = std::move(log),
          .facts = read_facts(request, reply.symbols)};
}

}  // namespace preheat
