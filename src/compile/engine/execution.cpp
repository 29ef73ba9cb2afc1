#include "compile/engine/execution.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "util/fail.hpp"
#include "util/scope_exit.hpp"
#include "util/strings.hpp"

namespace preheat {

// A request starts on the caller's thread, so that a hit in a pack, or a lone request's hit in a local cache, never
// waits behind a compile.
std::optional<Artifact> Execution::serve_at_once(const ActionFactory& make_action,
                                                 std::vector<Scheduler::Item>& queue) {
  if (auto hit = find_in_packs()) return deliver(std::move(*hit));
  find_tools();
  start_dependencies(make_action, queue);
  if (action_->storage() == Action::Storage::nowhere && collect_inputs())
    return deliver(std::get<Result>(run_and_publish(nullptr)));
  for (;;) {
    const bool may_look = submission_->is_single && collect_inputs();
    if (auto result = may_look ? find_local() : std::nullopt) return deliver(std::move(*result));
    std::optional<Handover> handover = action_->prepare(log_.report);
    if (!handover) return std::nullopt;
    hand_over(std::move(*handover));
  }
}

// It continues on one of the engine's threads, and starts again from here after each wait or handover.
Execution::Progress Execution::find_or_run() {
  if (!collect_inputs()) return Wait{Wait::For::dependencies, fmt::format("{}", fmt::ptr(this))};
  if (!key_) return run_and_publish(nullptr);

  Wait for_leader{Wait::For::same_result, key_->digest};
  // The ticket comes before the look, or a leader could publish and leave between the two.
  SingleFlight::Ticket ticket(stores_.single_flight,
                              {key_->digest, stores_.cache.make_lock_folder(), make_wait_options().patience()},
                              waiting_since_);
  if (auto result = find_local()) return std::move(*result);
  if (ticket.must_wait()) return for_leader;
  if (auto result = find_remote(ticket)) return std::move(*result);
  if (ticket.must_wait()) return for_leader;
  return ticket.leads() ? run_and_publish(&ticket) : run_beside_leader(ticket);
}

// The rest of this file is the steps that those two take.

namespace {

/// Each of a fleet's waiters asks the server again only this often.
constexpr std::chrono::milliseconds remote_poll_interval{100};

/// Some actions answer even when they fail or make no code, as NVRTC itself does. Such a result is never stored.
bool is_success(const Artifact::Contents& contents) { return contents.status == 0 && !contents.code.empty(); }

}  // namespace

Execution::Execution(Stores& stores, std::shared_ptr<const Submission> submission, const Execution* parent)
    : stores_(stores),
      submission_(std::move(submission)),
      is_part_of_packed_(parent != nullptr && parent->action_->storage() != Action::Storage::nowhere),
      job_(std::make_shared<Job::State>(parent == nullptr)),
      log_(stores.config, stores.warnings) {}

void Execution::start(Request request, const ActionFactory& make_action, std::vector<Scheduler::Item>& queue) {
  try {
    log_.set_subject(request);  // A request that is refused is traced too.
    {
      const Timeline::Phase phase(log_.report.timeline, "prepare");
      action_ = make_action(std::move(request));
    }
    log_.set_subject(action_->request());
    if (std::optional<Artifact> artifact = serve_at_once(make_action, queue)) {
      job_->succeed(std::move(*artifact));
    } else {
      queue.push_back({job_, [self = shared_from_this()] { return self->resume(); }});
    }
  } catch (const std::exception& exception) {
    fail_job(exception);
  }
}

std::optional<Wait> Execution::resume() {
  if (wait_ && wait_->reason != Wait::For::dependencies) make_wait_options().count_time(parked_at_);
  if (wait_ && Clock::now() < retry_at_) return wait_;
  Timeline& timeline = log_.report.timeline;
  const std::size_t spans = timeline.spans().size();
  timeline.waited(wait_ ? wait_->phase() : "queue");
  try {
    Progress progress = find_or_run();
    while (auto* handover = std::get_if<Handover>(&progress)) {
      hand_over(std::move(*handover));
      prepare();
      progress = find_or_run();
    }
    if (auto* wait = std::get_if<Wait>(&progress)) {
      if (wait_) timeline.rewind(spans);  // All the tries of a long wait count as one span.
      parked_at_ = Clock::now();
      return wait_ = std::move(*wait);
    }
    job_->succeed(deliver(std::get<Result>(std::move(progress))));
  } catch (const std::exception& exception) {
    fail_job(exception);
  }
  return std::nullopt;
}

bool Execution::is_packed() const {
  return action_->storage() == Action::Storage::everywhere && !is_part_of_packed_ && !submission_->bypass_stores;
}

std::optional<PackHit> Execution::find_in_packs() {
  if (!is_packed()) return std::nullopt;
  const PackSet packs = stores_.packs.in_force(submission_->scopes);
  if (packs.empty() && !packs.is_required()) return std::nullopt;
  const Timeline::Phase phase(log_.report.timeline, "pack");
  const PackSearch search = action_->pack_search(make_wait_options());
  if (std::optional<PackHit> hit = packs.find(search)) return hit;
  if (!packs.empty()) log_.misses.add("no pack has it");
  if (!packs.is_required() || search.accepts) return std::nullopt;
  const Request& request = action_->request();
  fail(ErrorKind::pack, "a pack is required, and none has {}{}{} for {}: {}", request.name,
       request.kernels.empty() ? "" : " with ", join(request.kernels, ", "), request.options.arch,
       packs.empty() ? "no pack is named (PREHEAT_PACK)" : packs.explain_miss(search));
}

void Execution::find_tools() {
  std::optional<Handover> handover;
  {
    const Timeline::Phase phase(log_.report.timeline, "prepare");
    handover = action_->find_tools();
  }
  if (handover) hand_over(std::move(*handover));
}

void Execution::prepare() {
  while (auto handover = action_->prepare(log_.report)) hand_over(std::move(*handover));
}

void Execution::hand_over(Handover handover) {
  action_ = std::move(handover.action);
  log_.report.record = {.backend_reason = std::move(handover.reason)};
  log_.misses.entry_exists = false;
  has_inputs_ = false;
  key_.reset();
  waiting_since_.reset();
  retry_at_ = {};
  find_tools();
}

void Execution::start_dependencies(const ActionFactory& make_action, std::vector<Scheduler::Item>& queue) {
  for (Request& request : action_->dependencies()) {
    const auto& dependency = dependencies_.emplace_back(std::make_shared<Execution>(stores_, submission_, this));
    job_->adopt(dependency->job_);
    dependency->start(std::move(request), make_action, queue);
  }
}

bool Execution::collect_inputs() {
  if (has_inputs_) return true;
  if (!std::ranges::all_of(dependencies_, [](const auto& dependency) { return dependency->job_->done(); }))
    return false;
  for (std::size_t i = inputs_.size(); i < dependencies_.size(); ++i) {
    try {
      const Artifact artifact = dependencies_[i]->job_->get();
      inputs_.push_back({artifact, dependencies_[i]->manifest_});
    } catch (const Error& error) {
      inputs_.clear();
      log_.adopt(error.record());
      throw;
    }
  }
  make_cache_key();
  return has_inputs_ = true;
}

void Execution::make_cache_key() {
  if (action_->storage() == Action::Storage::nowhere) return;
  if (!stores_.config.cache) log_.misses.add("the cache is off");

  const Timeline::Phase phase(log_.report.timeline, "prepare");
  BuildKey key = action_->build_key(inputs_);
  log_.misses.add(key.uncacheable_reason);
  if (!stores_.config.cache || submission_->bypass_stores || !key.uncacheable_reason.empty()) return;
  Fields fields = key.fields();
  fields.add("preheat", stores_.version);
  for (const std::string& variable : submission_->environment) fields.add("variable", variable);
  key_ = CacheKey{.fields = fields.text(),
                  .digest = fields.digest(),
                  .roots = action_->roots(),
                  .may_leave_machine = action_->storage() == Action::Storage::everywhere,
                  .emit = key.emit,
                  .arch = action_->request().options.arch,
                  .kernels = std::move(key.kernels)};
}

std::optional<Result> Execution::find_local() {
  if (!key_) return std::nullopt;
  const Timeline::Phase phase(log_.report.timeline, "cache");
  return stores_.cache.find_local(*key_, log_.misses);
}

std::optional<Result> Execution::find_remote(SingleFlight::Ticket& ticket) {
  if (!key_ || !key_->may_leave_machine || stores_.cache.remote() == nullptr) return std::nullopt;
  const ScopeExit pause([&] { retry_at_ = Clock::now() + remote_poll_interval; });
  log_.misses.add(ticket.take_lease());  // As with the ticket itself, the lease comes before the look.
  const Timeline::Phase phase(log_.report.timeline, "remote");
  return stores_.cache.find_remote(*key_, log_.misses);
}

Execution::Progress Execution::run_and_publish(SingleFlight::Ticket* ticket) {
  // If the run throws, or its result cannot be stored, those who wait for it would wait in vain, one after the other.
  bool others_wait_in_vain = ticket != nullptr;
  const ScopeExit tell_others([&] {
    if (others_wait_in_vain && !job_->cancelled()) ticket->waive();
  });
  WaitOptions wait_options = make_wait_options();
  if (ticket != nullptr) wait_options.heartbeat = [ticket] { ticket->heartbeat(); };

  RunOutcome outcome = action_->run(inputs_, log_.report, wait_options);
  auto* output = std::get_if<Output>(&outcome);
  if (output == nullptr) {
    others_wait_in_vain = false;
    if (auto* wait = std::get_if<Wait>(&outcome)) return std::move(*wait);
    return std::get<Handover>(std::move(outcome));
  }
  Result result{output->origin, std::move(output->contents)};
  result.contents.log = action_->roots().abstract_log(result.contents.log);
  if (publish(result, *output)) others_wait_in_vain = false;
  return result;
}

Execution::Progress Execution::run_beside_leader(SingleFlight::Ticket& ticket) {
  try {
    return run_and_publish(&ticket);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::timeout) throw;
    // The leader may only have been slow, and it had a head start.
    if (auto result = find_local()) return std::move(*result);
    if (auto result = find_remote(ticket)) return std::move(*result);
    throw;
  }
}

WaitOptions Execution::make_wait_options() const {
  return {action_->request().timeout.value_or(stores_.config.timeout), &job_->cancelled(), {}, waited_};
}

bool Execution::publish(Result& result, const Output& output) {
  const bool is_kept = action_->storage() != Action::Storage::nowhere && (key_ || is_capturing());
  if (!is_kept || !is_success(result.contents)) return false;
  const Timeline::Phase phase(log_.report.timeline, "store");
  Manifest manifest = output.manifest.value_or(Manifest());
  if (output.accesses)
    manifest = make_manifest(action_->request(), action_->roots(), *output.accesses, result.contents);
  if (!output.uncacheable_reason.empty()) manifest.uncacheable_reason = output.uncacheable_reason;
  result.manifest = manifest.text;
  return key_ && stores_.cache.publish(*key_, result.contents, std::move(manifest), log_.misses);
}

Artifact Execution::deliver(Result result) {
  action_->finish(result, inputs_);
  if (is_packed() && is_success(result.contents)) {
    capture([&](const fs::path& anchor) {
      return PackImage::of(action_->pack_key(), action_->roots(), result.manifest, result.contents,
                           anchor.empty() ? action_->request().directory : anchor);
    });
  }
  manifest_ = std::move(result.manifest);
  result.contents.log = action_->roots().concrete_log(result.contents.log);
  const bool counts_hit = !is_part_of_packed_ && action_->storage() != Action::Storage::nowhere;
  const Record record = log_.close(result.origin, result.contents, inputs_, counts_hit);
  return {std::make_shared<Artifact::Contents>(std::move(result.contents)), record};
}

Artifact Execution::deliver(PackHit hit) {
  capture([&](const fs::path& /*anchor*/) { return hit.pack->image(hit.images, hit.index); });
  log_.report.record.backend_reason = std::move(hit.backend_reason);
  const Record record = log_.close(Origin::pack, hit.contents, {}, true);
  // `Pack::load_all` may have loaded this image into the driver already. Sharing its contents shares that module.
  std::shared_ptr<const Artifact::Contents> contents = hit.pack->take_offered(hit.images.ids[hit.index]);
  hit.contents.log = action_->roots().concrete_log(hit.contents.log);
  if (!contents) contents = std::make_shared<Artifact::Contents>(std::move(hit.contents));
  return {std::move(contents), record};
}

bool Execution::is_capturing() const {
  return !stores_.config.spools.empty() ||
         std::ranges::any_of(submission_->scopes, [](const Scope& scope) { return scope.capture != nullptr; });
}

void Execution::capture(const std::function<PackImage(const fs::path&)>& image) const {
  for (const Scope& scope : submission_->scopes) {
    if (scope.capture) scope.capture->add(image(scope.capture->anchor()), action_->request().name);
  }
  // Under `pack capture`, the process that writes the pack is another, which collects the images from these folders.
  for (const fs::path& spool : stores_.config.spools) add_to_spool(spool, image({}));
}

void Execution::fail_job(const std::exception& exception) {
  const auto* known = dynamic_cast<const Error*>(&exception);
  const Error error = known != nullptr ? *known : Error(ErrorKind::system, exception.what());
  job_->fail(Error(error.kind(), error.message(), error.log(), log_.close(error, inputs_)));
}

}  // namespace preheat
