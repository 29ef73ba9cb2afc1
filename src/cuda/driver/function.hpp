#pragma once

#include <atomic>
#include <string>

#include <preheat/kernel.hpp>

#include "cuda/driver/context.hpp"

namespace preheat {

/// One kernel in one context, which is current whenever this is used.
class Function {
 public:
  Function(const ContextScope& context, CUfunction handle, std::string name);

  /// `values` point at arguments that have been checked.
  void launch(const LaunchConfig& config, void** values) const;
  [[nodiscard]] Occupancy occupancy(Dim3 block, std::size_t shared_bytes) const;

 private:
  [[nodiscard]] int attribute(CUfunction_attribute which) const;
  void allow_shared(std::size_t bytes) const;
  [[nodiscard]] CUresult launch_with_attributes(const LaunchConfig& config, void** values) const;
  [[noreturn]] void explain(const LaunchConfig& config, CUresult result) const;

  const Driver& driver_;
  CUdevice device_;
  CUfunction handle_;
  std::string name_;
  mutable std::atomic<std::size_t> shared_allowed_;
};

}  // namespace preheat
