// The account that a request keeps of why nothing stored served it.
#pragma once

#include <string>

namespace preheat {

/// Gathers what each pack and cache has to say of a miss. The text becomes `Record::cache_reason`.
struct MissReasons {
  /// Adds a reason, unless it is empty or has been given. A request that waits looks in the same places many times.
  void add(const std::string& reason) {
    if (!reason.empty() && text.find(reason) == std::string::npos) text += (text.empty() ? "" : "; ") + reason;
  }

  std::string text;
  bool entry_exists = false;  ///< The cache has an entry under the request's key, whether or not it served.
};

}  // namespace preheat
