// The interface that the memory, disk and remote caches share.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace preheat {

/// Maps keys to bytes, and may be used from any thread. A store does not check what it returns; the reader does that
/// with the envelope. `get` returns nothing for a miss, and both methods throw an `Error` for a failure.
class Store {
 public:
  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  virtual ~Store() = default;

  virtual std::optional<std::string> get(const std::string& key) = 0;
  virtual void put(const std::string& key, std::string_view bytes) = 0;
};

}  // namespace preheat
