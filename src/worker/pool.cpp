#include "worker/pool.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/count.hpp"
#include "base/scope_exit.hpp"
#include "base/serial.hpp"

namespace preheat {
namespace {

// An idle worker holds some hundred MiB and saves some tens of ms: worth it within a burst, and for one worker longer.
constexpr std::chrono::seconds burst_gap{5};
constexpr std::chrono::minutes last_worker_gap{5};

}  // namespace

std::shared_ptr<Family> Pool::family(const FamilyKind& kind) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(families_, [](const auto& family) { return !family->alive(); });
  const auto found = std::ranges::find(families_, kind, &Family::kind);
  return found != families_.end() ? *found : families_.emplace_back(stranger(kind));
}

std::shared_ptr<Family> Pool::stranger(const FamilyKind& kind) const {
  return std::make_shared<Family>(config_, toolchain_, kind);
}

Pool::Worker Pool::take(const std::shared_ptr<Family>& family, const std::string& pch) {
  {
    const std::scoped_lock lock(mutex_);
    // An idle worker says nothing, so one with something to read has died.
    idle_.remove_if([&](const Worker& idle) { return idle.family == family && idle.channel.wait({}); });
    auto found = std::ranges::find_if(
        idle_, [&](const Worker& idle) { return idle.family == family && idle.loaded_pch == pch; });
    if (found == idle_.end()) found = std::ranges::find(idle_, family, &Worker::family);
    if (found != idle_.end()) {
      Worker worker = std::move(*found);
      idle_.erase(found);
      return worker;
    }
  }
  return {family, family->fork_worker(), {}, {}};
}

void Pool::put_back(Worker worker) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::find(families_, worker.family) == families_.end()) return;
  worker.idle_since = Clock::now();
  idle_.push_front(std::move(worker));
  if (std::cmp_greater(idle_.size(), config_.jobs)) idle_.pop_back();
}

Reply Pool::run(const std::shared_ptr<Family>& family, const Task& task, const Vigil& vigil,
                const std::function<bool(Reply&)>& on_pch) {
  family->hello(vigil);
  Worker worker = take(family, task.pch.path);
  bool counted = task.counted;
  const ScopeExit count_compile([&] {
    if (counted) count(&Counters::compiles);
  });
  const auto begin = [&] {
    std::ignore = worker.channel.send(serialise(task));  // If the worker is dead, what comes back says so.
    return vigil.receive(worker.channel);
  };
  auto message = begin();
  if (message != "") {  // It died before it began, so the task is not to blame.
    worker = {family, family->fork_worker(), {}, {}};
    message = begin();
  }
  if (message == "") message = vigil.receive(worker.channel);
  std::optional<Reply> reply = message ? deserialise<Reply>(*message) : std::nullopt;
  if (reply && reply->creation.continues) {
    if (!on_pch || !on_pch(*reply)) return std::move(*reply);
    reply = deserialise<Reply>(vigil.receive(worker.channel).value_or(""));
  }
  if (!reply) {
    reply.emplace().outcome = Outcome::crashed;
    reply->cause = "its worker vanished";
  }
  counted = counted && reply->creation.compiled;
  if (reply->outcome == Outcome::crashed || reply->outcome == Outcome::out_of_memory) {
    count(&Counters::worker_crashes);
  } else if (!reply->retiring) {
    if (task.pch_action != PchAction::none) worker.loaded_pch = task.pch.path;
    put_back(std::move(worker));
  }
  return std::move(*reply);
}

void Pool::close() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
  families_.clear();
}

void Pool::trim() {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  while (!idle_.empty() && now - idle_.back().idle_since > (idle_.size() > 1 ? burst_gap : last_worker_gap)) {
    idle_.pop_back();
  }
  std::erase_if(families_, [](const auto& family) { return family.use_count() == 1 && family->private_dir().empty(); });
}

}  // namespace preheat
