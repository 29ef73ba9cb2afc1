#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "util/hash.hpp"

namespace preheat {

/// Every name that the compiler looked up while it made a PCH, those formed by token pasting included. A macro whose
/// name is not here cannot have changed the PCH. It keeps hashes, so it may err, but only by holding too much.
class NameTable {
 public:
  static std::uint32_t hash(std::string_view name) { return static_cast<std::uint32_t>(checksum(name)); }

  static std::string encode(std::vector<std::uint32_t> hashes) {
    std::ranges::sort(hashes);
    hashes.erase(std::ranges::unique(hashes).begin(), hashes.end());
    return {reinterpret_cast<const char*>(hashes.data()), hashes.size() * sizeof(std::uint32_t)};
  }

  explicit NameTable(std::string_view encoded) : hashes_(encoded.size() / sizeof(std::uint32_t)) {
    if (!hashes_.empty()) std::memcpy(hashes_.data(), encoded.data(), hashes_.size() * sizeof(std::uint32_t));
  }

  /// An empty table proves nothing, and so may hold any name.
  [[nodiscard]] bool may_hold(std::string_view name) const {
    return hashes_.empty() || std::ranges::binary_search(hashes_, hash(name));
  }

 private:
  std::vector<std::uint32_t> hashes_;
};

}  // namespace preheat
