#include "compile/engine/engine.hpp"

#include <array>

#include <fmt/format.h>

#include "cache/store/envelope.hpp"
#include "compile/link/inputs.hpp"
#include "compile/nvrtc/call/result.hpp"
#include "compile/nvrtc/call/verbatim.hpp"
#include "compile/request/flags.hpp"
#include "compile/request/parameter_names.hpp"
#include "compile/request/request.hpp"
#include "compile/worker/launcher.hpp"
#include "cuda/toolchain/target.hpp"
#include "cuda/types/signature.hpp"
#include "util/count.hpp"
#include "util/fail.hpp"
#include "util/scope_exit.hpp"
#include "util/trace.hpp"

namespace preheat {
namespace {

/// How often each of a fleet's waiters asks the server again.
constexpr std::chrono::milliseconds remote_poll_interval{100};

/// The exception being handled, as an `Error`.
Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::exception& error) {
    return {ErrorKind::system, error.what()};
  }
}

/// A verbatim request is answered even when it fails, or makes no code.
bool is_whole(const Artifact::Contents& contents) { return contents.status == 0 && !contents.code.empty(); }

}  // namespace

Engine::Tools::Tools(const Config& config, Toolchain found, Warnings& warnings)
    : toolchain(std::move(found)), pool(config, toolchain), pch_store(config, toolchain, pool, warnings) {}

Engine::Engine(const Config& config)
    : config_(config),
      warnings_(config.on_warning),
      gpus_(config),
      packs_(config, warnings_),
      cache_(config, warnings_),
      tunings_(config, packs_, cache_),
      claims_(cache_.disk() != nullptr ? cache_.disk()->folder() / "locks" : fs::path(), cache_.remote()),
      routes_(config),
      scheduler_(config, [this] { tidy(); }) {}

// The way of a request. It starts on the caller's thread, so that a hit waits behind no compile...

std::optional<Artifact> Engine::serve_at_once(Order& order, Job::State& job, Admission& admission) {
  prepare(order);
  if (order.unit.request.emit == Emit::fatbin) {
    start_targets(order, job, admission);
    auto answer = gather_targets(order);
    return answer ? std::optional(deliver(order, std::move(*answer))) : std::nullopt;
  }
  if (auto packed = packs_.find(order))
    return deliver(order, {Origin::pack, std::move(packed->contents), {}}, &*packed);
  prepare_for_compiler(order);
  const bool links = is_link(order.unit.request);
  if (links) start_parts(order, job, admission);
  if (auto answer = admission.alone && gather_parts(order) ? cache_.find_local(order) : std::nullopt)
    return deliver(order, std::move(*answer));
  if (links && admission.alone) Link::group(workshop().pool);  // nvJitLink loads while the sources compile.
  if (links || order.nvcc) return std::nullopt;
  plan_route(order);
  auto answer = admission.alone && order.nvcc ? cache_.find_local(order) : std::nullopt;
  return answer ? std::optional(deliver(order, std::move(*answer))) : std::nullopt;
}

// ...and goes on on one of ours. Nothing means that another is at work on it, or on its PCH: come back shortly.

std::optional<Answer> Engine::find_or_build(Order& order, const Job::State& job) {
  WaitOptions wait_options{order.unit.request.timeout.value_or(config_.timeout), &job.cancelled()};
  if (!order.parts.empty()) order.unit.awaited = fmt::format("parts of {}", fmt::ptr(&order));
  if (order.unit.request.emit == Emit::fatbin) return gather_targets(order);
  if (!gather_parts(order)) return std::nullopt;
  if (order.key.empty()) return build(order, wait_options);
  if (Clock::now() < order.ask_remote_at) return std::nullopt;
  const bool patient = Clock::now() - order.waiting_since.value_or(Clock::now()) < wait_options.timeout;

  const std::unique_ptr<Claims::Claim> claim = claims_.try_claim(order.key);
  if (auto answer = cache_.find_local(order)) return answer;
  if (!claim && patient) return order.wait({});
  std::string trouble;
  const bool leased = claim && claim->take_lease(trouble);
  order.note(trouble);
  if (auto answer = cache_.find_remote(order)) return answer;
  if (!leased && patient) return order.wait(remote_poll_interval);

  bool concluded = true;
  const ScopeExit release_others([&] {
    if (claim && concluded && order.waiting_since && !order.stored && !job.cancelled()) claim->waive();
  });
  if (claim) wait_options.heartbeat = [&] { claim->heartbeat(); };
  std::optional<Answer> answer = build(order, wait_options);
  concluded = answer.has_value();
  if (!concluded && !order.nvcc && cache_.remote() != nullptr)
    order.ask_remote_at = Clock::now() + remote_poll_interval;
  return answer;
}

std::optional<Answer> Engine::build(Order& order, const WaitOptions& wait_options) {
  HeaderSet headers;
  std::string obstacle;
  std::optional<Artifact::Contents> contents = produce(order, wait_options, headers, obstacle);
  if (!contents) return std::nullopt;
  if (!order.link) {
    link_device_runtime(order, *contents, wait_options);
    find_parameter_names(order.unit.request, contents->kernels);
  }
  Answer answer{Origin::compiler, std::move(*contents), {}};
  answer.contents.log = order.roots.abstract_log(answer.contents.log);
  if (!is_whole(answer.contents) || (order.key.empty() && order.scopes.empty() && config_.spools.empty()))
    return answer;

  const Timeline::Phase phase(order.unit.timeline, "store");
  std::string code = order.link ? "" : answer.contents.code;
  for (const auto& other : answer.contents.other_code) code += other.second;
  Survey found = order.link ? Survey{} : survey(order.unit.request, order.roots, headers, code);
  if (!obstacle.empty()) found.obstacle = obstacle;
  answer.manifest = found.manifest;
  cache_.publish(order, answer.contents, std::move(found));
  return answer;
}

std::optional<Artifact::Contents> Engine::produce(Order& order, const WaitOptions& wait_options, HeaderSet& headers,
                                                  std::string& obstacle) {
  Unit& unit = order.unit;
  if (order.nvcc) {
    const Timeline::Phase phase(unit.timeline, "compile");
    NvccResult result = compile_with_nvcc(order, *order.nvcc, wait_options);
    headers = std::move(result.headers);
    obstacle = std::move(result.obstacle);
    return std::move(result.contents);
  }
  const Workshop shop = workshop();
  if (order.link) {
    const Timeline::Phase phase(unit.timeline, "link");
    return order.link->run(shop.pool, wait_options);
  }
  if (order.compile_here) {
    const Timeline::Phase phase(unit.timeline, "compile");
    unit.record.pch = PchStatus::skipped;
    unit.record.pch_reason = unit.preamble->obstacle();
    unit.cuda_version = config_.pinned.release;
    return read_result(unit, shop.toolchain, order.compile_here(unit.task(shop.toolchain, PchAction::none, {})));
  }
  recall_route(order);  // Another request may have found it while this one waited.
  std::optional<Reply> reply = order.nvcc ? std::nullopt : compile_on_route(order, wait_options);
  if (!reply) return std::nullopt;
  headers = std::move(reply->headers);
  if (is_verbatim(unit.request) ? !reply->watched_files : !headers.in_memory.contains(probe_header_name))
    obstacle = "the headers that this NVRTC reads cannot be seen";
  if (reply->wrote_files) obstacle = "the compiler wrote a file";
  return read_result(unit, shop.toolchain, std::move(*reply));
}

std::string Engine::advance(Order& order, Job::State& job) {
  Unit& unit = order.unit;
  const bool was_waiting = !unit.awaited.empty();
  if (!was_waiting) unit.timeline.waited("queue");
  const std::size_t spans = unit.timeline.spans().size();
  if (was_waiting) unit.timeline.waited(unit.awaited == order.key || !order.parts.empty() ? "wait" : "pch_wait");
  try {
    const bool was_for_nvcc = order.nvcc.has_value();
    std::optional<Answer> answer = find_or_build(order, job);
    if (!answer && order.nvcc && !was_for_nvcc) answer = find_or_build(order, job);  // It has other keys now.
    if (answer) {
      if (order.unproven_note) routes_.remember(*order.unproven_note);
      job.succeed(deliver(order, std::move(*answer)));
      return {};
    }
    if (was_waiting) unit.timeline.rewind(spans);
    return unit.awaited;
  } catch (const std::exception&) {
    fail_job(order, job, current_error());
    return {};
  }
}

std::vector<Job> Engine::submit(std::vector<Request> requests, bool direct) {
  if (requests.size() > limits::batch_requests) {
    reject("{} requests in one batch; the limit is {}", requests.size(), limits::batch_requests);
  }
  Admission admission{compiler_environment(), direct, requests.size() == 1};
  const std::vector<Scope> scopes = current_scopes();
  std::vector<Job> jobs;
  for (Request& request : requests) {
    const auto job = std::make_shared<Job::State>();
    jobs.emplace_back(job);
    admit(new_order(std::move(request), scopes), job, admission);
  }
  scheduler_.submit(std::move(admission.items));
  return jobs;
}

Job Engine::submit_here(Request request, std::function<Reply(const Task&)> compile) {
  Admission admission{compiler_environment()};
  const auto job = std::make_shared<Job::State>();
  const std::shared_ptr<Order> order = new_order(std::move(request), current_scopes());
  admit(order, job, admission);
  order->compile_here = std::move(compile);
  if (!job->done() && !advance(*order, *job).empty()) {
    order->compile_here = nullptr;
    scheduler_.submit(std::move(admission.items));
  }
  return Job(job);
}

std::shared_ptr<Order> Engine::new_order(Request request, const std::vector<Scope>& scopes) {
  count(&Counters::requests);
  auto order = std::make_shared<Order>();
  order->unit.request = std::move(request);
  order->scopes = scopes;
  return order;
}

void Engine::admit(const std::shared_ptr<Order>& order, const std::shared_ptr<Job::State>& job, Admission& admission) {
  order->unit.environment = admission.environment;
  order->unit.batch = admission.batch;
  order->direct = admission.direct;
  try {
    if (std::optional<Artifact> artifact = serve_at_once(*order, *job, admission)) {
      job->succeed(std::move(*artifact));
      return;
    }
    admission.batch->add(order->unit);
    admission.items.push_back({job, [this, order, job] { return advance(*order, *job); }});
  } catch (const std::exception&) {
    fail_job(*order, *job, current_error());
  }
}

void Engine::prepare(Order& order) {
  const Timeline::Phase phase(order.unit.timeline, "prepare");
  Request& request = order.unit.request;
  // A request that is refused keeps its name for the trace. A verbatim one is too large to copy for that.
  request = normalise(is_verbatim(request) ? std::move(request) : Request(request));
  if (request.emit == Emit::fatbin) {
    request.options.arch = targets_of_fatbin(request);
  } else if (is_verbatim(request)) {
    order.wanted = {
        .target = Target::parse(request.options.arch), .emit = request.emit, .client_version = config_.pinned.release};
  } else {
    order.wanted = choose_target(request);
    request = for_target(std::move(request), {order.wanted.target});
  }
  order.roots = Roots(request, {});
}

void Engine::prepare_for_compiler(Order& order) {
  const Timeline::Phase phase(order.unit.timeline, "prepare");
  const Request& request = order.unit.request;
  if (is_link(request)) {
    if (find_flag(parse_flags(request.options.flags), "--nvlink-options") != nullptr)
      warnings_.once("--nvlink-options", "the flag -Xnvlink is ignored, since nvJitLink links; see --link-flag");
    order.roots = Roots(request, workshop().toolchain.include_dirs);
    return;
  }
  if (!order.nvcc) choose_backend(order);
  const Toolchain& toolchain = (request.backend == Backend::nvcc ? tools() : workshop()).toolchain;
  if (request.backend == Backend::nvcc && !order.nvcc) order.nvcc = NvccTools::find(config_, toolchain, request);
  order.roots = Roots(request, order.nvcc ? order.nvcc->header_roots : toolchain.include_dirs);
  cache_.assign_key(order, toolchain);
}

Artifact Engine::deliver(Order& order, Answer answer, const PackLookup::Found* packed) {
  if (order.link) join_parts(order, answer);
  capture(order, answer, packed);
  order.manifest = std::move(answer.manifest);
  Record& record = order.unit.record;
  record.origin = answer.origin;
  if (answer.origin != Origin::compiler) {
    constexpr std::array hits{&Counters::memory_hits, &Counters::disk_hits, &Counters::remote_hits,
                              &Counters::pack_hits};
    if (!order.is_part && answer.contents.emit != Emit::fatbin)
      count(hits.at(static_cast<std::size_t>(answer.origin) - 1));
    record = {.origin = answer.origin, .backend_reason = record.backend_reason};
  }
  record.compiler = describe_producer(answer.contents);
  answer.contents.log = order.roots.concrete_log(answer.contents.log);
  auto contents = packed != nullptr ? packed->pack->take_offered(packed->images.ids[packed->index]) : nullptr;
  if (!contents) contents = std::make_shared<Artifact::Contents>(std::move(answer.contents));
  close_record(order, nullptr);
  return {std::move(contents), record};
}

void Engine::capture(const Order& order, const Answer& answer, const PackLookup::Found* packed) const {
  if (order.direct || order.is_part || !is_whole(answer.contents) || answer.contents.emit == Emit::fatbin) return;
  const Request& request = order.unit.request;
  const auto image = [&](const fs::path& anchor) {
    if (packed != nullptr) return packed->pack->image(packed->images, packed->index);
    return PackImage::of(request, order.roots, answer.manifest, answer.contents,
                         anchor.empty() ? request.directory : anchor);
  };
  for (const Scope& scope : order.scopes) {
    if (scope.capture) scope.capture->add(image(scope.capture->anchor()), request.name);
  }
  for (const fs::path& spool : config_.spools) add_to_spool(spool, image({}));
}

void Engine::close_record(Order& order, const Error* error) {
  Unit& unit = order.unit;
  Record& record = unit.record;
  record.ms = unit.timeline.milliseconds();
  for (const Order::Part& part : error == nullptr || order.link ? order.parts : std::vector<Order::Part>()) {
    for (const char* phase : {"compile", "pch_create"}) {
      const auto& spent = part.order->unit.record.ms;
      if (spent.contains(phase)) record.ms[phase] += spent.at(phase);
    }
  }
  if (config_.trace.empty()) return;
  const Request& request = unit.request;
  try {
    append_trace(config_.trace, request.kernels.empty() ? request.name : request.name + ": " + request.kernels.front(),
                 unit.timeline,
                 {{"arch", request.options.arch},
                  {"result", error != nullptr ? error->message() : "ok"},
                  {"origin", std::string(to_string(record.origin))},
                  {"cache_reason", record.cache_reason},
                  {"backend_reason", record.backend_reason},
                  {"pch", std::string(record.pch ? to_string(*record.pch) : "")},
                  {"pch_reason", record.pch_reason}});
  } catch (const Error& trouble) {
    warnings_.once("trace", trouble.message() + " (PREHEAT_TRACE)");
  }
}

void Engine::fail_job(Order& order, Job::State& job, const Error& error) {
  close_record(order, &error);
  job.fail(Error(error.kind(), error.message(), error.log(), order.unit.record));
}

std::string Engine::recall_or_produce(const Fields& key, const std::function<std::string()>& produce) {
  if (!config_.cache) return produce();
  const std::string name = Fields(key).add("preheat", worker_version()).digest() + ".produced";
  if (std::optional<std::string> stored = cache_.read_note(name)) {
    count(&Counters::disk_hits);
    return std::move(*stored);
  }
  std::string made = produce();
  cache_.write(name, wrap(name, made));
  return made;
}

Workshop Engine::workshop() {
  const std::scoped_lock lock(tools_mutex_);
  if (!tools_) tools_ = std::make_unique<Tools>(config_, Toolchain::find(config_), warnings_);
  return {config_, tools_->toolchain, tools_->pool, tools_->pch_store};
}

Workshop Engine::tools() {
  try {
    return workshop();
  } catch (const Error&) {
    const std::scoped_lock lock(tools_mutex_);
    auto& bare = tools_without_nvrtc_;
    if (!bare) bare = std::make_unique<Tools>(config_, Toolchain::without_nvrtc(config_), warnings_);
    return {config_, bare->toolchain, bare->pool, bare->pch_store};
  }
}

void Engine::tidy() {
  const std::scoped_lock lock(tools_mutex_);
  for (Tools* each : {tools_.get(), tools_without_nvrtc_.get()}) {
    if (each != nullptr) each->pool.trim();
  }
}

void Engine::stop() {
  scheduler_.stop();
  if (cache_.remote() != nullptr) cache_.remote()->stop();
  const std::scoped_lock lock(tools_mutex_);
  for (Tools* each : {tools_.get(), tools_without_nvrtc_.get()}) {
    if (each != nullptr) each->pool.close();
  }
}

}  // namespace preheat
