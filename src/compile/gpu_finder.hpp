#pragma once

#include <optional>

#include "cuda/driver/driver.hpp"
#include "util/config.hpp"

namespace preheat {

/// Finds the GPU that a request with no target is for, without initialising the driver in this process.
class GpuFinder {
 public:
  explicit GpuFinder(const Config& config) : config_(config) {}

  /// That of the current context, or else the first. Throws if there is none.
  GpuFacts find();

 private:
  [[nodiscard]] GpuFacts first_device() const;

  const Config& config_;
  std::optional<GpuFacts> first_;  // Both are guarded by `process_mutex`.
  std::string trouble_;
};

}  // namespace preheat
