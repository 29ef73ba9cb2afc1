#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace preheat {

/// Bytes by key, safe from any thread. It vouches for nothing that it returns. A miss is an answer, and a failure is an
/// `Error`.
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
