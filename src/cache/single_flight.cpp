#include "cache/single_flight.hpp"

#include <fcntl.h>

namespace preheat {
namespace {

constexpr Seconds waiver_term{60};

}  // namespace

std::unique_ptr<Claims::Claim> Claims::try_claim(const std::string& key) {
  auto claim = std::make_unique<Claim>(*this, key);
  {
    const std::scoped_lock lock(mutex_);
    claim->exclusive_ = held_.insert(key).second;
  }
  if (claim->exclusive_ && folder_.empty()) return claim;
  if (claim->exclusive_) {
    std::error_code ignored;
    fs::create_directories(folder_, ignored);
    if (std::optional<FileLock> lock = FileLock::try_acquire(folder_ / key)) {
      claim->lock_.emplace(std::move(*lock));
      return claim;
    }
  }
  return is_waived(key) ? std::move(claim) : nullptr;
}

bool Claims::is_waived(const std::string& key) {
  struct stat status{};
  if (!folder_.empty() && ::stat((folder_ / (key + ".waived")).c_str(), &status) == 0 &&
      seconds_since(status.st_mtim) < waiver_term.count()) {
    return true;
  }
  const std::scoped_lock lock(mutex_);
  std::erase_if(waived_, [](const auto& waiver) { return Clock::now() - waiver.second > waiver_term; });
  return waived_.contains(key);
}

Claims::Claim::~Claim() {
  if (leased_) claims_.remote_->end_lease(key_);
  lock_.reset();
  const std::scoped_lock lock(claims_.mutex_);
  if (exclusive_) claims_.held_.erase(key_);
}

bool Claims::Claim::take_lease(std::string& trouble) {
  if (claims_.remote_ == nullptr) return true;
  leased_ = claims_.remote_->take_lease(key_, trouble);
  return leased_;
}

void Claims::Claim::heartbeat() const {
  if (lock_) lock_->heartbeat();
}

void Claims::Claim::waive() const {
  if (!claims_.folder_.empty()) {
    const Fd marker(
        ::open((claims_.folder_ / (key_ + ".waived")).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
    ::futimens(marker.get(), nullptr);
  }
  if (claims_.remote_ != nullptr) claims_.remote_->waive_lease(key_);
  const std::scoped_lock lock(claims_.mutex_);
  claims_.waived_[key_] = Clock::now();
}

}  // namespace preheat
