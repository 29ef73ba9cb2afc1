#include "cache/single_flight.hpp"

#include <fcntl.h>

namespace preheat {
namespace {

/// A waiver outlasts the start-up of a fleet, and has lapsed by the time that someone has mended the source.
constexpr Seconds waiver_term{60};

}  // namespace

SingleFlight::Ticket::Ticket(SingleFlight& flight, Work work, WaitingSince& waiting_since)
    : flight_(flight), work_(std::move(work)), waiting_since_(waiting_since) {
  {
    const std::scoped_lock lock(flight_.mutex_);
    leads_process_ = flight_.led_.insert(lock_path()).second;
  }
  if (leads_process_ && !work_.lock_folder.empty()) {
    if (std::optional<FileLock> lock = FileLock::try_acquire(lock_path())) lock_.emplace(std::move(*lock));
  }
  leads_machine_ = lock_ || (leads_process_ && work_.lock_folder.empty()) || is_waived();
}

std::string SingleFlight::Ticket::take_lease() {
  std::string trouble;
  if (!leads_machine_ || flight_.remote_ == nullptr) return trouble;
  has_lease_ = flight_.remote_->take_lease(work_.key, trouble);
  lease_refused_ = !has_lease_;
  return trouble;
}

bool SingleFlight::Ticket::must_wait() {
  if (leads()) return false;
  const Clock::time_point since = waiting_since_.value_or(Clock::now());
  if (Clock::now() - since >= work_.patience) return false;
  waiting_since_ = since;
  return true;
}

void SingleFlight::Ticket::heartbeat() const {
  if (lock_) lock_->heartbeat();
}

bool SingleFlight::Ticket::is_waived() const {
  struct stat status{};
  if (!work_.lock_folder.empty() && ::stat((lock_path() + ".waived").c_str(), &status) == 0 &&
      seconds_since(status.st_mtim) < waiver_term.count()) {
    return true;
  }
  const std::scoped_lock lock(flight_.mutex_);
  std::erase_if(flight_.waived_, [](const auto& waiver) { return Clock::now() - waiver.second > waiver_term; });
  return flight_.waived_.contains(lock_path());
}

void SingleFlight::Ticket::waive() const {
  if (!leads_machine_ || !waiting_since_) return;
  if (!work_.lock_folder.empty()) {
    const Fd marker(::open((lock_path() + ".waived").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
    ::futimens(marker.get(), nullptr);
  }
  if (has_lease_ || lease_refused_) flight_.remote_->waive_lease(work_.key);
  const std::scoped_lock lock(flight_.mutex_);
  flight_.waived_[lock_path()] = Clock::now();
}

void SingleFlight::Ticket::release() {
  if (std::exchange(has_lease_, false)) flight_.remote_->end_lease(work_.key);
  lock_.reset();
  leads_machine_ = false;
  const std::scoped_lock lock(flight_.mutex_);
  if (std::exchange(leads_process_, false)) flight_.led_.erase(lock_path());
}

}  // namespace preheat
