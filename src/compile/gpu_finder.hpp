// Asking which GPU is at hand.
#pragma once

#include <optional>

#include "cuda/driver/driver.hpp"
#include "util/config.hpp"

namespace preheat {

/// Finds the GPU that a request with no target is for, without initialising the driver in this process: a program that
/// has done so can no longer use CUDA in a child that it forks. So a short-lived worker asks the driver instead.
class GpuFinder {
 public:
  explicit GpuFinder(const Config& config) : config_(config) {}

  /// Returns the facts of the current context's GPU, or else of the first. Throws if there is none.
  GpuInfo find();

 private:
  [[nodiscard]] GpuInfo first_device() const;

  const Config& config_;
  std::optional<GpuInfo> first_;  // Both are guarded by `process_mutex`.
  std::string trouble_;
};

}  // namespace preheat
