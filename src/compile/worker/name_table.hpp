// A compact set of identifiers, used to prove that a macro cannot have affected a compile.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "util/hash.hpp"

namespace preheat {

/// The set of names that the compiler looked up while it made a PCH. A macro whose name is not in it cannot have
/// changed the PCH, so requests that differ only in such macros can share that PCH. Searching the headers' text would
/// not prove this, because token pasting forms names that appear in no file. The worker therefore reads the names from
/// the compiler's own heap; see `scan_names` in program/pch_image.hpp. `RouteMemory` uses the same class for the names
/// that directives mention.
///
/// Only sorted 32-bit hashes are stored. A collision makes the table hold too much, which costs sharing but never gives
/// a wrong result.
class NameTable {
 public:
  static std::uint32_t hash(std::string_view name) { return static_cast<std::uint32_t>(checksum(name)); }

  /// Returns the bytes that the constructor takes.
  static std::string encode(std::vector<std::uint32_t> hashes) {
    std::ranges::sort(hashes);
    hashes.erase(std::ranges::unique(hashes).begin(), hashes.end());
    return {reinterpret_cast<const char*>(hashes.data()), hashes.size() * sizeof(std::uint32_t)};
  }

  explicit NameTable(std::string_view encoded) : hashes_(encoded.size() / sizeof(std::uint32_t)) {
    if (!hashes_.empty()) std::memcpy(hashes_.data(), encoded.data(), hashes_.size() * sizeof(std::uint32_t));
  }

  /// Returns false only if `name` is certainly absent. An empty table means "unknown", and may hold any name.
  [[nodiscard]] bool may_hold(std::string_view name) const {
    return hashes_.empty() || std::ranges::binary_search(hashes_, hash(name));
  }

 private:
  std::vector<std::uint32_t> hashes_;
};

}  // namespace preheat
