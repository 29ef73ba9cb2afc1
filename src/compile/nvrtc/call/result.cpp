#include "compile/nvrtc/call/result.hpp"

#include <algorithm>

#include "compile/nvrtc/call/invocation.hpp"
#include "compile/nvrtc/call/nvrtc_flags.hpp"
#include "compile/request/diagnostics.hpp"
#include "compile/request/log.hpp"
#include "compile/request/request.hpp"
#include "cuda/toolchain/target.hpp"
#include "cuda/types/signature.hpp"
#include "util/fail.hpp"
#include "util/lexer.hpp"
#include "util/strings.hpp"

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

/// Tells whether an error is about types, and has a 64-bit one in it.
bool may_come_of_int64(const Diagnostic& error) {
  const bool is_typo = error.message.ends_with("is undefined") || error.message.starts_with("expected ");
  return !is_typo && (contains(error.whole, "int64_t") || contains(error.message, "long long") ||
                      contains(error.message, "intptr_t") || contains(error.message, "intmax_t"));
}

/// A macro given with -D reaches NVRTC's built-in header too. If it breaks that, hundreds of errors follow, none of
/// which is in the user's code.
void blame_macro(const Request& request, const std::string& log) {
  const std::vector<Diagnostic> errors = errors_in(log);
  if (errors.empty() || !errors[0].file.ends_with(builtin_header)) return;
  for (const Diagnostic& error : errors) {
    for (const auto& define : request.options.defines) {
      const std::string_view name = leading_identifier(define.first);
      if (!has_identifier(error.whole.substr(std::min(error.whole.find('\n'), error.whole.size())), name)) continue;
      fail(ErrorKind::compile,
           "{} did not compile: the macro {} breaks NVRTC's built-in header, which uses that name itself; give the "
           "macro a longer name",
           request.name, name);
    }
  }
}

/// Returns what the user might do about a log's errors, or an empty text.
std::string advice(std::string_view log, const Request& request, const Toolchain& toolchain) {
  const Target target = Target::parse(request.options.arch);
  if (target.suffix.empty() && target.capability >= 90 && contains(log, "not supported on .target")) {
    return fmt::format("instructions that belong to one architecture need its own target: try {}a", target.real());
  }
  const std::string_view error = first_error(log);
  if (contains(error, "open source file")) return missing_header_advice(error, toolchain);
  if (contains(error, "gpu-architecture")) return fmt::format("this NVRTC has no target {}", target.real());
  if (!request.options.long_int64 && std::ranges::any_of(errors_in(log), may_come_of_int64))
    return std::string(int64_advice(false));
  return {};
}

/// Returns the fact that the log's first error points at, or null if it points at none.
const std::string* blamed_fact(const Request& request, std::string_view log) {
  const auto found = std::ranges::find(request.facts, blamed_expression(log), fact_expression);
  return found == request.facts.end() ? nullptr : &*found;
}

/// Tells whether every error lies in our probes of the kernels' parameters and of the facts.
bool only_questions_failed(const Request& request, const Reply& reply) {
  return reply.outcome == Outcome::rejected && !first_error(reply.log).empty() &&
         first_error(without_probe_diagnostics(request, reply.log)).empty();
}

}  // namespace

void report_rejection(const Request& request, const Toolchain& toolchain, const std::string& log) {
  blame_macro(request, log);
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

bool only_probes_failed(const Request& request, const Reply& reply) {
  return !request.kernels.empty() && only_questions_failed(request, reply) &&
         blamed_fact(request, reply.log) == nullptr;
}

void require_verdict(const Request& request, const Reply& reply) {
  if (reply.outcome == Outcome::compiled || reply.outcome == Outcome::rejected) return;
  if (reply.outcome == Outcome::out_of_memory) {
    fail(ErrorKind::crash,
         "the compiler passed its memory limit of {} on {} and was stopped; PREHEAT_WORKER_MEMORY sets it", reply.cause,
         request.name);
  }
  throw Error(ErrorKind::crash, fmt::format("the compiler failed on {}: {}", request.name, reply.cause),
              without_probe_diagnostics(request, reply.log));
}

std::string find_uncacheable_reason(const Reply& reply, bool saw_headers) {
  if (reply.wrote_files) return "the compiler wrote a file";
  return saw_headers ? "" : "the headers that this NVRTC reads cannot be seen";
}

Artifact::Contents read_result(const Request& request, const Toolchain& toolchain, int cuda_version, Reply reply) {
  require_verdict(request, reply);
  std::string log = only_questions_failed(request, reply) ? reply.log : without_probe_diagnostics(request, reply.log);
  if (reply.outcome == Outcome::rejected) report_rejection(request, toolchain, log);
  if (must_fail_on_warnings(request.options, cuda_version) && contains(log, "warning #")) {
    throw Error(ErrorKind::compile,
                fmt::format("{} has warnings, which -Werror all-warnings makes errors", request.name), log);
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
          .cuda_version = cuda_version,
          .kernels = read_symbols(request, reply.symbols),
          .log = std::move(log),
          .facts = read_facts(request, reply.symbols)};
}

}  // namespace preheat
