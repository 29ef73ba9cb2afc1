#include "compile/nvrtc/nvcc_fallback.hpp"

#include <fmt/core.h>

#include "compile/nvrtc/call/result.hpp"
#include "compile/request/diagnostics.hpp"

namespace preheat {
namespace {

Request naming_nvcc(Request request) {
  request.backend = Backend::nvcc;
  return request;
}

}  // namespace

NvccFallback::NvccFallback(Request request, ActionContext context, Cause cause, RouteMemory& routes)
    : NvccAction(naming_nvcc(std::move(request)), std::move(context)), cause_(std::move(cause)), routes_(routes) {
  find_nvcc();
}

RunOutcome NvccFallback::run(DependencyResults inputs, Report& report, const WaitOptions& wait_options) {
  try {
    return NvccAction::run(inputs, report, wait_options);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::compile) throw;
    // If both reject one line, it is a typo after all, and nvcc's words for it may only confuse.
    const std::vector<Diagnostic> earlier = errors_in(cause_.nvrtc_log);
    const std::vector<Diagnostic> later = errors_in(error.log());
    if (!earlier.empty() && !later.empty() && earlier[0].place() == later[0].place())
      report_rejection(request(), services().tools_for_programs().toolchain, cause_.nvrtc_log);
    throw Error(error.kind(), fmt::format("{} (nvcc was chosen since {})", error.message(), cause_.reason),
                error.log());
  }
}

void NvccFallback::finish(Result& /*result*/, DependencyResults /*inputs*/) {
  if (cause_.unproven_note) routes_.remember(*cause_.unproven_note);
}

}  // namespace preheat
