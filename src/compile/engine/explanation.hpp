// The answer of `preheat explain`.
#pragma once

#include <string>

#include <preheat/record.hpp>

namespace preheat {

/// A request's keys, and what would serve it.
struct Explanation {
  std::string request_fields;
  std::string build_fields;  ///< Empty if the request has no build key.
  Origin origin = Origin::compiler;
  std::string reason;  ///< Why nothing that comes before `origin` serves.
};

}  // namespace preheat
