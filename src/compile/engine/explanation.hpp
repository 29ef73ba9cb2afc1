#pragma once

#include <optional>
#include <string>

#include <preheat/record.hpp>

namespace preheat {

/// A request's keys, and what would serve it.
struct Explanation {
  std::string request_fields;
  std::string build_fields;  ///< Empty if it has no build key.
  Origin origin = Origin::compiler;
  std::string reason;  ///< Why nothing before `origin` serves.
};

}  // namespace preheat
