#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace preheat {

/// What this process may use, after its affinity mask and its control groups.
struct Resources {
  std::vector<int> cpus;  ///< The affinity mask.
  int cores = 1;          ///< Fewer than `cpus` under a quota.
  std::uint64_t memory = 0;
  std::string limited_by;  ///< The control group that sets a limit, if one does.

  /// `root` stands for "/", where /proc and /sys are.
  static Resources detect(const std::filesystem::path& root = "/");

  /// How many compiles fit side by side.
  [[nodiscard]] int workers() const;
};

}  // namespace preheat
