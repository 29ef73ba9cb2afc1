// Launches a loaded kernel, and turns the driver's vague launch errors into precise ones.
#pragma once

#include <atomic>
#include <string>

#include <preheat/kernel.hpp>

#include "cuda/driver/context.hpp"

namespace preheat {

/// A kernel that is loaded in one context. That context must be current whenever a method is called.
class Function {
 public:
  Function(const ContextScope& context, CUfunction handle, std::string name);

  /// Launches the kernel. `values` holds a pointer to each argument, and the caller must have checked those.
  void launch(const LaunchConfig& config, void** values) const;
  [[nodiscard]] Occupancy occupancy(Dim3 block, std::size_t shared_bytes) const;

 private:
  [[nodiscard]] int attribute(CUfunction_attribute which) const;
  void allow_dynamic_shared_memory(std::size_t bytes) const;
  [[nodiscard]] CUresult launch_with_attributes(const LaunchConfig& config, void** values) const;
  [[noreturn]] void fail_to_launch(const LaunchConfig& config, CUresult result) const;

  const Driver& driver_;
  CUdevice device_;
  CUfunction handle_;
  std::string name_;
  mutable std::atomic<std::size_t> max_dynamic_shared_bytes_;
};

}  // namespace preheat
