// Finds out how many cores and how much memory this process may use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace preheat {

/// The share of the machine that the affinity mask and the control groups leave to this process. In a container or a
/// batch job that can be a small part of what `sysconf` reports, and a pool that was sized for the whole machine would
/// be throttled or killed.
struct Resources {
  std::vector<int> cpus;  ///< The CPUs of the affinity mask.
  int cores = 1;          ///< Their number, or less under a CPU quota.
  std::uint64_t memory = 0;
  std::string limited_by;  ///< The path of the control group that sets a limit, if one does.

  /// Reads /proc and /sys under `root`, which tests replace with a directory of their own.
  static Resources detect(const std::filesystem::path& root = "/");

  /// Returns how many compiles can run at once, given both the cores and the memory.
  [[nodiscard]] int workers() const;
};

}  // namespace preheat
