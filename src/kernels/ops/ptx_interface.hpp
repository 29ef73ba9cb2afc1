// What a PTX module asks of whoever loads and launches it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace preheat::ops {

struct PtxParameter {
  std::string name;
  std::string type;   ///< Such as "u64".
  std::string space;  ///< That it points to, if it says.
  std::uint64_t alignment = 0;
  bool is_array = false;
};

struct PtxEntry {
  std::string name;
  std::vector<PtxParameter> parameters;
  std::map<std::string, std::vector<std::int64_t>> directives;  ///< Such as "reqntid", with their numbers.
};

struct PtxInterface {
  /// Throws if a declaration is malformed.
  explicit PtxInterface(std::string_view text);

  std::vector<PtxEntry> entries;
  std::string address_size = "32";
  std::string dynamic_shared;           ///< The name of an `.extern .shared` array that is used.
  std::vector<std::string> unresolved;  ///< Used, and defined neither here nor by the driver.
};

}  // namespace preheat::ops
