// Reports trouble that does not fail a request, such as a full disk.
#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace preheat {

/// Passes on only the first warning about each topic, so that a lasting fault does not warn at every request.
class Warnings {
 public:
  explicit Warnings(std::function<void(std::string_view)> handler) : handler_(std::move(handler)) {}

  /// Any thread may call this. The handler is the user's code, so it runs without the lock.
  void once(const std::string& topic, std::string_view message) {
    std::unique_lock lock(mutex_);
    if (!reported_.insert(topic).second) return;
    lock.unlock();
    handler_(message);
  }

 private:
  std::function<void(std::string_view)> handler_;
  std::mutex mutex_;
  std::set<std::string> reported_;
};

}  // namespace preheat
