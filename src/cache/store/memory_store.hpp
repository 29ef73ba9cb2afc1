// The in-process cache.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <mutex>

#include "cache/store/store.hpp"

namespace preheat {

/// Keeps the most recently used values, up to a total size. The newest value always stays, even if it is larger than
/// that.
class MemoryStore : public Store {
 public:
  explicit MemoryStore(std::uint64_t cap) : cap_(cap) {}

  std::optional<std::string> get(const std::string& key) override {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return std::nullopt;
    items_.splice(items_.begin(), items_, found->second);
    return found->second->bytes;
  }

  void put(const std::string& key, std::string_view bytes) override {
    const std::scoped_lock lock(mutex_);
    if (const auto found = index_.find(key); found != index_.end()) erase(found->second);
    index_[key] = items_.insert(items_.begin(), {key, std::string(bytes)});
    size_ += bytes.size();
    while (size_ > cap_ && items_.size() > 1) erase(std::prev(items_.end()));
  }

  void set_cap(std::uint64_t cap) {
    const std::scoped_lock lock(mutex_);
    cap_ = cap;
  }

 private:
  struct Item {
    std::string key;
    std::string bytes;
  };

  void erase(std::list<Item>::iterator item) {
    size_ -= item->bytes.size();
    index_.erase(item->key);
    items_.erase(item);
  }

  std::mutex mutex_;
  std::uint64_t cap_;
  std::uint64_t size_ = 0;
  std::list<Item> items_;  ///< The most recently used comes first.
  std::map<std::string, std::list<Item>::iterator> index_;
};

}  // namespace preheat
