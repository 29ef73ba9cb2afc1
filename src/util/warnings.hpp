#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace preheat {

/// Tells the user of each kind of trouble once.
class Warnings {
 public:
  explicit Warnings(std::function<void(std::string_view)> handler) : handler_(std::move(handler)) {}

  void once(const std::string& topic, std::string_view message) {
    std::unique_lock lock(mutex_);
    if (!told_.insert(topic).second) return;
    lock.unlock();
    handler_(message);
  }

 private:
  std::function<void(std::string_view)> handler_;
  std::mutex mutex_;
  std::set<std::string> told_;
};

}  // namespace preheat
