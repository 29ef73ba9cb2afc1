#include "compile/nvrtc/nvrtc_action.hpp"

#include "compile/link/device_runtime.hpp"
#include "compile/nvrtc/call/invocation.hpp"
#include "compile/nvrtc/call/result.hpp"
#include "compile/nvrtc/nvcc_fallback.hpp"
#include "compile/nvrtc/route/forecast.hpp"
#include "compile/nvrtc/route/router.hpp"
#include "compile/request/flags.hpp"
#include "compile/request/parameter_names.hpp"
#include "cuda/types/signature.hpp"
#include "util/fail.hpp"

namespace preheat {

std::optional<Handover> NvrtcAction::find_tools() {
  warn_of_unwritten_files();
  const bool must_be_nvrtc = request().backend == Backend::nvrtc;
  if (const std::string flag = flag_needing_nvcc(request().options); !flag.empty()) {
    if (must_be_nvrtc)
      reject("the flag {} changes device code, and NVRTC has no such option; use --backend auto or nvcc", flag);
    return hand_to_nvcc(fmt::format("NVRTC has no option for the flag {}", flag));
  }
  try {
    add_toolchain_roots(toolchain().include_dirs);
    return std::nullopt;
  } catch (const Error& error) {
    const Config& config = services().config();
    if (must_be_nvrtc || error.kind() != ErrorKind::toolchain || find_cuda_program(config, "nvcc", config.nvcc).empty())
      throw;
    return hand_to_nvcc("no NVRTC was found");
  }
}

BuildKey NvrtcAction::build_key(DependencyResults /*inputs*/) {
  return compile_key(Fields().add("compiler", toolchain().build_id));
}

std::optional<Handover> NvrtcAction::prepare(Report& report) {
  std::optional<Route> route = recall_route(report);
  if (!route && request().backend == Backend::automatic) {
    const Timeline::Phase phase(report.timeline, "prepare");
    route = Route{.nvcc_reason = predict_nvcc_reason(request(), toolchain())};
  }
  if (auto handover = take_route(route.value_or(Route{}))) return handover;
  batch_->add(*unit_);
  return std::nullopt;
}

RunOutcome NvrtcAction::run(DependencyResults /*inputs*/, Report& report, const WaitOptions& wait_options) {
  std::optional<Handover> handover;
  // Another request may have found the route while this one waited.
  if (auto route = route_ == Route{} ? recall_route(report) : std::nullopt) handover = take_route(std::move(*route));
  // Each round adds to the route or leaves for nvcc, so there can be only a few.
  while (!handover) {
    auto outcome = compile_unit(backend_.pch_context(*batch_, report), *unit_, pch_progress_, wait_options);
    if (auto* wait = std::get_if<Wait>(&outcome)) return std::move(*wait);
    auto& compiled = std::get<Compiled>(outcome);
    if (compiled.reply.outcome != Outcome::rejected || !reroute(compiled.reply, handover))
      return read_output(std::move(compiled), report, wait_options);
  }
  return std::move(*handover);
}

std::unique_ptr<const TranslationUnit> NvrtcAction::make_unit() const {
  std::shared_ptr<const Request> routed = shared_request();
  if (std::vector<std::string> flags = route_.nvrtc_flags(); !flags.empty()) {
    const auto copy = std::make_shared<Request>(request());
    std::ranges::move(flags, std::back_inserter(copy->options.flags));
    routed = copy;
  }
  return std::make_unique<TranslationUnit>(std::move(routed), CallStyle::managed, submission().environment, toolchain(),
                                           measure_pointees_);
}

std::optional<Route> NvrtcAction::recall_route(Report& report) {
  const Timeline::Phase phase(report.timeline, "prepare");
  return backend_.routes().recall(request(), roots(), toolchain().build_id, evidence_);
}

std::optional<Handover> NvrtcAction::take_route(Route route) {
  if (!route.nvcc_reason.empty()) return hand_to_nvcc(std::move(route.nvcc_reason));
  route_ = std::move(route);
  unit_ = make_unit();
  return std::nullopt;
}

bool NvrtcAction::reroute(const Reply& rejection, std::optional<Handover>& handover) {
  // Measuring what a parameter points to instantiates that type, which a valid source may not survive.
  if (measure_pointees_ && only_probes_failed(request(), rejection)) {
    measure_pointees_ = false;
    unit_ = make_unit();
    return true;
  }
  std::optional<Route> route = Router(request(), toolchain(), rejection.log).next_route(route_, evidence_);
  if (!route) return false;
  evidence_.headers.add(rejection.headers);
  RouteNote note(request(), roots(), toolchain().build_id, *route, evidence_);
  if (route->nvcc_reason.empty()) {
    backend_.routes().remember(note);
    pch_progress_.made_pch = false;  // The new flags call for another PCH.
    handover = take_route(std::move(*route));
  } else {
    handover = hand_to_nvcc(route->nvcc_reason, without_probe_diagnostics(request(), rejection.log), std::move(note));
  }
  return true;
}

Handover NvrtcAction::hand_to_nvcc(std::string reason, const std::string& log, std::optional<RouteNote> note) const {
  const std::string need = fmt::format("{} needs nvcc, since {}", request().name, reason);
  if (request().backend == Backend::nvrtc)
    throw Error(ErrorKind::compile, need + "; --backend auto (Backend::automatic) would choose it", log);
  if (submission().bypass_stores)
    throw Error(ErrorKind::invalid_argument, need + ", and nvcc has no precompiled headers", log);
  try {
    NvccFallback::Cause cause{reason, log, std::move(note)};
    return {std::make_unique<NvccFallback>(request(), context(), std::move(cause), backend_.routes()), reason};
  } catch (const Error& error) {
    throw Error(ErrorKind::compile, fmt::format("{}; but {}", need, error.message()), log);
  }
}

Output NvrtcAction::read_output(Compiled compiled, Report& report, const WaitOptions& wait_options) const {
  Reply& reply = compiled.reply;
  // Every managed compile reads the probe header. If the worker did not see that, it cannot have seen the others.
  const bool saw_headers = reply.headers.in_memory.contains(probe_header_name);
  Output output{.contents = {},
                .accesses = FileAccesses{std::move(reply.headers)},
                .uncacheable_reason = find_uncacheable_reason(reply, saw_headers)};
  output.contents = read_result(request(), toolchain(), compiled.cuda_version, std::move(reply));
  if (route_.device_runtime || calls_device_runtime(output.contents.code))
    link_device_runtime(request(), output.contents, services(), report.timeline, wait_options);
  find_parameter_names(request(), output.contents.kernels);
  return output;
}

}  // namespace preheat
