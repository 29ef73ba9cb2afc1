#include "cache/store/remote.hpp"

#include <algorithm>

#include "util/count.hpp"
#include "util/thread.hpp"

namespace preheat {
namespace {

using namespace std::chrono_literals;

// A dead holder keeps the fleet waiting for one term, while a live one can miss a few renewals and keep its lease.
constexpr auto lease_term = 5s;
constexpr auto renewal_interval = 1s;
constexpr auto lease_waiver_term = 60s;

// The back-off grows from 30 seconds to 16 minutes.
constexpr auto initial_backoff = 30s;
constexpr int max_backoff_doublings = 5;

// These keep a slow server from filling this process's memory, or from holding up its exit.
constexpr std::uint64_t max_queued_upload_bytes = 256 << 20;
constexpr auto max_wait_at_exit = 30s;

}  // namespace

Remote::Remote(const Config& config, Warnings& warnings)
    : config_(config),
      warnings_(warnings),
      server_(config.remote.scheme.starts_with("http") ? make_http_server(config) : make_redis_server(config)) {}

std::string Remote::attempt(Backoff& backoff, const std::function<void()>& call) {
  std::unique_lock lock(mutex_);
  if (Clock::now() < all_calls_backoff_.until) return all_calls_backoff_.reason;
  if (Clock::now() < backoff.until) return backoff.reason;
  lock.unlock();
  try {
    call();
    lock.lock();
    backoff.failures = 0;
    return {};
  } catch (const Error& error) {
    const auto* refusal = dynamic_cast<const Refusal*>(&error);
    const bool refused = refusal != nullptr;
    std::string reason = fmt::format("the remote cache {} {}: {}", config_.remote.shown(),
                                     refused ? "refused" : "failed", error.message());
    count(&Counters::remote_failures);
    lock.lock();
    Backoff& extended = refused ? backoff : all_calls_backoff_;
    // Threads that fail together count as one failure, since the first of them starts the back-off.
    if (Clock::now() >= extended.until && (!refused || refusal->affects_all_keys)) {
      extended = {Clock::now() + (initial_backoff * (1 << std::min(extended.failures, max_backoff_doublings))),
                  extended.failures + 1, reason};
    }
    lock.unlock();
    warnings_.once(refused ? "remote refusal" : "remote failure", reason + " (PREHEAT_REMOTE)");
    return reason;
  }
}

std::optional<CacheEntry> Remote::get(const std::string& key, std::string& failure) {
  std::optional<std::string> bytes;
  failure = attempt(all_calls_backoff_, [&] { bytes = server_->get(key); });
  try {
    if (bytes) return CacheEntry::decode(key, *bytes);
  } catch (const Error& error) {
    count(&Counters::cache_damaged);
    failure = "the remote cache's entry is damaged: " + error.message();
  }
  return std::nullopt;
}

void Remote::upload(const std::string& key, CacheEntry entry) {
  if (config_.remote_read_only) return;
  const std::scoped_lock lock(mutex_);
  if (stopping_since_ || queued_bytes_ > max_queued_upload_bytes) return;
  queued_bytes_ += entry.versions.front().artifact.size();
  uploads_.push_back({key, std::move(entry)});
  start_thread();
  changed_.notify_one();
}

void Remote::send(Upload& upload) {
  std::string ignored;
  if (auto theirs = get(upload.key, ignored)) upload.entry.merge_older(std::move(*theirs));
  if (attempt(upload_backoff_, [&] { server_->put(upload.key, upload.entry.encode()); }).empty())
    count(&Counters::remote_uploads);
}

bool Remote::take_lease(const std::string& key, std::string& failure) {
  bool taken = true;
  if (config_.remote_read_only) return true;
  failure = attempt(lease_backoff_, [&] { taken = server_->take_lease(key, lease_term); });
  if (!failure.empty()) return true;
  const std::scoped_lock lock(mutex_);
  if (taken && !stopping_since_) {
    leases_.insert(key);
    start_thread();
  }
  return taken;
}

void Remote::end_lease(const std::string& key) {
  std::unique_lock lock(mutex_);
  if (std::ranges::count(uploads_, key, &Upload::key) != 0 || leases_.erase(key) == 0) return;
  lock.unlock();
  attempt(lease_backoff_, [&] { server_->end_lease(key); });
}

void Remote::waive_lease(const std::string& key) {
  if (!config_.remote_read_only) attempt(lease_backoff_, [&] { server_->waive_lease(key, lease_waiver_term); });
}

void Remote::start_thread() {
  if (!thread_.joinable()) thread_ = start_thread_without_signals([this] { run(); });
}

void Remote::run() {
  Clock::time_point renew_at = Clock::now() + renewal_interval;
  std::unique_lock lock(mutex_);
  while (!stopping_since_ || (!uploads_.empty() && Clock::now() - *stopping_since_ < max_wait_at_exit)) {
    if (Clock::now() >= renew_at) {
      const std::set<std::string> leases = leases_;
      lock.unlock();
      for (const std::string& key : leases) attempt(lease_backoff_, [&] { server_->renew_lease(key, lease_term); });
      lock.lock();
      renew_at = Clock::now() + renewal_interval;
    } else if (!uploads_.empty()) {
      Upload upload{uploads_.front().key, std::move(uploads_.front().entry)};
      queued_bytes_ -= upload.entry.versions.front().artifact.size();
      lock.unlock();
      send(upload);
      lock.lock();
      uploads_.pop_front();
      lock.unlock();
      end_lease(upload.key);
      lock.lock();
    } else {
      changed_.wait_until(lock, renew_at);
    }
  }
}

void Remote::stop() {
  std::unique_lock lock(mutex_);
  stopping_since_ = Clock::now();
  std::thread thread = std::move(thread_);
  lock.unlock();
  changed_.notify_one();
  if (thread.joinable()) thread.join();
}

}  // namespace preheat
