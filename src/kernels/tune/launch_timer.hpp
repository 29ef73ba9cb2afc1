// Measures the GPU time of a launch, for the tuner.
#pragma once

#include <functional>
#include <optional>

#include "cuda/driver/device_buffer.hpp"
#include "cuda/driver/streams.hpp"

namespace preheat {

/// Times launches in the current context with CUDA events. Two events around a launch are not enough: the data would
/// still be in the L2 cache from the previous launch, and an idle GPU would also count the time that the host takes to
/// issue the launch, which for Python can exceed the kernel's. So each launch is preceded by a flush of the L2 cache,
/// which also keeps the GPU busy until the launch is queued.
class LaunchTimer {
 public:
  explicit LaunchTimer(CUdevice device);

  /// Calls `launch` once without timing it, waits for it, and returns the stream of its last launch. Throws if it
  /// launched nothing, launched on another device, or used a stream that is being captured.
  CUstream warm_up(const std::function<void()>& launch) const;
  /// Returns the milliseconds of one call of `launch`. It may call `launch` several times to get a valid sample, and
  /// calls `reset` before each unless that is empty.
  double time(CUstream stream, const std::function<void()>& launch, const std::function<void()>& reset);

 private:
  const Driver& driver_ = Driver::get();
  CUdevice device_;
  std::size_t flush_bytes_;
  /// This is allocated by `time`, after `warm_up` has ruled out a graph capture, during which allocating is forbidden.
  std::optional<DeviceBuffer> flush_buffer_;
  Event start_{true};
  Event end_{true};
  int flush_count_ = 1;  ///< How many flushes it takes to cover the host's time. It only grows.
};

}  // namespace preheat
