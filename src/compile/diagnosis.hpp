// The checks of `preheat doctor`.
#pragma once

#include <string>
#include <vector>

#include <preheat/settings.hpp>

namespace preheat {

enum class Health : std::uint8_t {
  ok,
  limited,  ///< Compiling works, and something else does not.
  broken,
};

std::string_view to_string(Health health);

struct Finding {
  std::string subject;
  Health health = Health::ok;
  std::string detail;
  std::string remedy{};
  std::string path{};  ///< Where the subject lies, if anywhere.
};

/// Tries each part of the installation for real, and says how to mend those that fail.
std::vector<Finding> diagnose(const Settings& settings);

}  // namespace preheat
