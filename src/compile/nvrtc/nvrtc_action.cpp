// The choice of a request's compiler, and of what NVRTC is given beyond the request. compile/nvrtc/route/route.hpp has
// the idea.
#include "compile/engine/engine.hpp"
#include "compile/nvcc/build.hpp"
#include "compile/nvrtc/call/invocation.hpp"
#include "compile/nvrtc/call/result.hpp"
#include "compile/nvrtc/call/verbatim.hpp"
#include "compile/nvrtc/route/forecast.hpp"
#include "compile/nvrtc/route/router.hpp"
#include "compile/request/flags.hpp"
#include "cuda/binary/cubin.hpp"
#include "cuda/types/signature.hpp"
#include "util/fail.hpp"
#include "util/scope_exit.hpp"
#include "util/strings.hpp"

namespace preheat {
namespace {

/// While the result lives, the request has its route's flags too. They must be gone before any key is made of it.
[[nodiscard]] auto with_route_flags(Order& order) {
  std::vector<std::string>& flags = order.unit.request.options.flags;
  const std::size_t own = flags.size();
  std::ranges::move(order.route.nvrtc_flags(), std::back_inserter(flags));
  return ScopeExit([&flags, own] { flags.resize(own); });
}

/// Whether the request asks for a module that can be loaded, and not for an object to link later.
bool wants_finished_code(const Order& order) {
  const Request& request = order.unit.request;
  const auto names_runtime = [](const Flag& flag) {
    return flag.is("--library") && std::ranges::count(flag.items(), "cudadevrt") != 0;
  };
  return request.emit == Emit::cubin && !order.is_part &&
         (!is_relocatable(request.options) || std::ranges::any_of(parse_flags(request.options.flags), names_runtime));
}

}  // namespace

void Engine::choose_backend(Order& order) {
  const Request& request = order.unit.request;
  if (is_verbatim(request)) return;
  const std::vector<Flag> flags = parse_flags(request.options.flags);
  for (const Flag& flag : flags) {
    if (!flag.has(trait::unwritten) || (request.backend == Backend::nvcc && !flag.has(trait::build_step))) continue;
    warnings_.once(std::string(flag.spec->name),
                   fmt::format("the flag {} is ignored: preheat writes no file but its own output", flag.spelling()));
  }
  if (request.backend == Backend::nvcc) return;

  if (const std::string flag = flag_needing_nvcc(request.options); !flag.empty()) {
    if (request.backend == Backend::nvrtc)
      reject("the flag {} changes device code, and NVRTC has no such option; use --backend auto or nvcc", flag);
    send_to_nvcc(order, fmt::format("NVRTC has no option for the flag {}", flag), {});
    return;
  }
  try {
    workshop();
  } catch (const Error& error) {
    if (request.backend == Backend::nvrtc || error.kind() != ErrorKind::toolchain ||
        find_cuda_program(config_, "nvcc", config_.nvcc).empty())
      throw;
    send_to_nvcc(order, "no NVRTC was found", {});
  }
}

void Engine::send_to_nvcc(Order& order, const std::string& reason, const std::string& log) {
  Request& request = order.unit.request;
  const std::string need = fmt::format("{} needs nvcc, since {}", request.name, reason);
  if (request.backend == Backend::nvrtc)
    throw Error(ErrorKind::compile, need + "; --backend auto (Backend::automatic) would choose it", log);
  if (order.direct) throw Error(ErrorKind::invalid_argument, need + ", and nvcc has no precompiled headers", log);
  try {
    order.nvcc = NvccTools::find(config_, tools().toolchain, request);
  } catch (const Error& error) {
    throw Error(ErrorKind::compile, fmt::format("{}; but {}", need, error.message()), log);
  }
  request.backend = Backend::nvcc;
  order.route = {};
  order.nvrtc_log = log;
  order.unit.record = {.cache_reason = order.unit.record.cache_reason, .backend_reason = reason};
}

void Engine::take_route(Order& order, Route route, const std::string& log) {
  order.route = std::move(route);
  if (order.route.nvcc_reason.empty()) {
    const auto restore = with_route_flags(order);
    order.unit.analyse(workshop().toolchain);
    return;
  }
  send_to_nvcc(order, std::string(order.route.nvcc_reason), log);
  order.has_entry = false;
  order.waiting_since.reset();
  prepare_for_compiler(order);  // From here on it is a request for nvcc, under the keys of one.
}

bool Engine::recall_route(Order& order) {
  const Request& request = order.unit.request;
  if (order.nvcc || is_verbatim(request) || order.route != Route{}) return false;
  std::optional<Route> route;
  {
    const Timeline::Phase phase(order.unit.timeline, "prepare");
    route = routes_.recall(request, order.roots, workshop().toolchain.build_id, order.evidence);
  }
  if (route) take_route(order, std::move(*route), {});
  return route.has_value();
}

void Engine::plan_route(Order& order) {
  if (recall_route(order)) return;
  Route route;
  if (order.unit.request.backend == Backend::automatic) {
    const Timeline::Phase phase(order.unit.timeline, "prepare");
    route.nvcc_reason = foreseen_host_code(order.unit.request, workshop().toolchain);
  }
  take_route(order, std::move(route), {});
}

std::optional<Reply> Engine::compile_on_route(Order& order, const WaitOptions& wait_options) {
  const Workshop shop = workshop();
  Unit& unit = order.unit;
  for (;;) {
    std::optional<Reply> reply;
    {
      const auto restore = with_route_flags(order);
      reply = compile_unit(shop, unit, wait_options);
    }
    if (!reply || is_verbatim(unit.request) || reply->outcome != Outcome::rejected) return reply;
    if (unit.measure_pointees && only_probes_failed(unit.request, *reply)) {
      unit.measure_pointees = false;
      continue;
    }
    // Each round adds to the route or leaves for nvcc, so there can be only a few.
    std::optional<Route> route =
        Router(unit.request, shop.toolchain, reply->log).next_route(order.route, order.evidence);
    if (!route) return reply;
    order.evidence.headers.add(reply->headers);
    RouteNote note(unit.request, order.roots, shop.toolchain.build_id, *route, order.evidence);
    if (route->nvcc_reason.empty()) {
      routes_.remember(note);
    } else {
      order.unproven_note = std::move(note);
    }
    unit.made_pch = false;
    take_route(order, std::move(*route), without_probe_diagnostics(unit.request, reply->log));
    if (order.nvcc) return std::nullopt;
  }
}

NvccResult Engine::compile_with_nvcc(Order& order, const NvccTools& nvcc, const WaitOptions& wait_options) {
  Request request = order.unit.request;
  Record& record = order.unit.record;
  record.pch = PchStatus::unsupported;
  record.pch_reason = "the nvcc back end has no precompiled headers";
  for (;;) {
    try {
      return build_with_nvcc(request, nvcc, tools().pool, wait_options);
    } catch (const Error& error) {
      if (needs_device_runtime(error.log()) && !std::exchange(request.options.relocatable, true)) continue;
      if (error.kind() != ErrorKind::compile || record.backend_reason.empty()) throw;
      // If both reject one line, it is a typo after all, and nvcc's words for it may only confuse.
      const std::vector<Diagnostic> earlier = errors_in(order.nvrtc_log);
      const std::vector<Diagnostic> later = errors_in(error.log());
      if (!earlier.empty() && !later.empty() && earlier[0].place() == later[0].place())
        report_rejection(request, tools().toolchain, order.nvrtc_log);
      throw Error(error.kind(), fmt::format("{} (nvcc was chosen since {})", error.message(), record.backend_reason),
                  error.log());
    }
  }
}

void Engine::link_device_runtime(Order& order, Artifact::Contents& contents, const WaitOptions& wait_options) {
  if (!contains(contents.code, device_runtime_prefix) && !order.route.device_runtime) return;
  if (is_verbatim(order.unit.request) || !wants_finished_code(order) || is_finished_cubin(contents.code)) return;
  const Timeline::Phase phase(order.unit.timeline, "link");
  const Workshop shop = workshop();
  const Request& request = order.unit.request;
  const Link link(request, {{request.name, Format::cubin, contents.code}}, {}, shop.toolchain.cuda);
  Artifact::Contents linked = link.run(shop.pool, wait_options);
  contents.code = std::move(linked.code);
  contents.log += linked.log;
}

}  // namespace preheat
