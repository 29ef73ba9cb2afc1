#include "compile/engine/job.hpp"

#include <algorithm>
#include <tuple>

#include "util/config.hpp"
#include "util/count.hpp"
#include "util/interruption.hpp"

namespace preheat {

Job::State::~State() {
  // Destroying it would wait for those of the parent's threads that were waiting on it.
  if (inherited()) std::ignore = finished_.release();
}

void Job::State::finish(std::optional<Artifact> artifact, std::optional<Error> error) {
  if (done()) return;
  std::unique_lock lock(mutex_);
  if (done_) return;
  if (error && counted_) count(&Counters::failures);
  artifact_ = std::move(artifact);
  error_ = std::move(error);
  done_ = true;
  finished_->notify_all();
  const std::vector<std::function<void()>> to_notify = std::move(to_notify_);
  lock.unlock();
  for (const auto& notify : to_notify) notify();
}

void Job::State::on_done(std::function<void()> notify) {
  if (!done()) {
    const std::scoped_lock lock(mutex_);
    if (!done_) {
      to_notify_.push_back(std::move(notify));
      return;
    }
  }
  notify();
}

void Job::State::succeed(Artifact artifact) { finish(std::move(artifact), std::nullopt); }

void Job::State::fail(const Error& error) { finish(std::nullopt, error); }

void Job::State::cancel() {
  fail(Error(ErrorKind::cancelled, "the request was cancelled"));
  cancelled_ = true;
  for (const auto& dependency : dependencies_) dependency->cancel();
}

bool Job::State::wait_for(std::optional<Seconds> patience) {
  if (done()) return true;
  std::unique_lock lock(mutex_);
  const auto finished = [&] { return done_.load(); };
  if (patience) return finished_->wait_for(lock, std::min(*patience, limits::timeout), finished);
  finished_->wait(lock, finished);
  return true;
}

Artifact Job::State::get() {
  try {
    while (Interruptible::in_force() && !wait_for(Interruptible::interval)) Interruptible::check();
  } catch (...) {
    cancel();
    throw;
  }
  std::ignore = wait_for(std::nullopt);
  if (done_ && artifact_) return *artifact_;
  if (done_ && error_) throw Error(*error_);
  throw Error(ErrorKind::cancelled,
              "this job was under way when the process forked, and stayed with the parent; submit it again");
}

Job::Job(std::shared_ptr<State> state) : state_(std::move(state)) {}

Artifact Job::get() const { return state_->get(); }
bool Job::wait_for(Seconds patience) const { return state_->wait_for(patience); }
bool Job::done() const { return state_->done(); }
void Job::cancel() const { state_->cancel(); }
void Job::on_done(std::function<void()> notify) const { state_->on_done(std::move(notify)); }

}  // namespace preheat
