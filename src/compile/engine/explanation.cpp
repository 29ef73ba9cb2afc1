// A dry run of the path in execution.cpp. It takes the same steps, so that it cannot disagree with a real request.
#include "compile/engine/explanation.hpp"

#include "cache/keys/mentions.hpp"
#include "compile/engine/execution.hpp"
#include "cuda/toolchain/enum_names.hpp"
#include "util/fail.hpp"

namespace preheat {
namespace {

void note_handover(MissReasons& reasons, std::string_view backend, std::string_view reason) {
  reasons.add(fmt::format("it goes to {}, since {}", backend, reason));
}

}  // namespace

Explanation Execution::explain(Request request, const ActionFactory& make_action) {
  action_ = make_action(std::move(request));
  Explanation explanation;
  explanation.request_fields = action_->pack_key().text();
  std::optional<Origin> origin;
  try {
    origin = explain_packs();
    find_tools();  // Even after a hit in a pack, the build key is worth showing.
    if (action_->dependencies().empty()) {
      collect_inputs();  // If preparing fails, this key is the one to show.
      prepare();
      collect_inputs();
    } else if (!origin) {
      explain_dependencies(make_action);
    }
    if (const std::string& reason = log_.report.record.backend_reason; !reason.empty())
      note_handover(log_.misses, to_string(action_->request().backend), reason);
  } catch (const Error& error) {
    if (!origin) log_.misses.add(error.message());
  }
  explanation.origin = (origin ? origin : explain_caches()).value_or(Origin::compiler);
  explanation.build_fields = key_ ? key_->fields : "";
  explanation.reason = log_.misses.text;
  return explanation;
}

std::optional<Origin> Execution::explain_packs() {
  if (std::optional<PackHit> hit = find_in_packs()) {
    log_.misses.add(hit->backend_reason);
    return Origin::pack;
  }
  const PackSet packs = stores_.packs.in_force(submission_->scopes);
  log_.misses.text = packs.empty() ? "" : packs.explain_miss(action_->pack_search(make_wait_options()));
  return std::nullopt;
}

void Execution::explain_dependencies(const ActionFactory& make_action) {
  std::vector<Scheduler::Item> never_run;
  start_dependencies(make_action, never_run);
  for (const auto& dependency : dependencies_) {
    if (dependency->job_->done()) continue;
    const Request& request = dependency->action_->request();
    log_.misses.add(fmt::format("{} must be compiled: {}", request.name,
                                Execution(stores_, submission_).explain(request, make_action).reason));
  }
  collect_inputs();
}

std::optional<Origin> Execution::explain_caches() {
  MissReasons& misses = log_.misses;
  const std::size_t reasons_before = misses.text.size();
  std::optional<Result> result = find_local();
  if (key_ && !result) result = stores_.cache.find_remote(*key_, misses);
  if (result) misses.text.resize(reasons_before);
  if (key_ && !result && !misses.entry_exists) misses.add(stores_.cache.explain_miss(*key_));
  const std::string clock = Mentions(action_->request()).time_macro();
  if (!clock.empty()) misses.add("it uses " + clock + ", and is never stored");
  return result ? std::optional(result->origin) : std::nullopt;
}

}  // namespace preheat
