#pragma once

#include <functional>
#include <optional>

#include "cuda/driver/device_buffer.hpp"
#include "cuda/driver/streams.hpp"

namespace preheat {

/// Times launches on the current context's GPU, each from a cold L2 cache, and without the host's time to issue them.
class Stopwatch {
 public:
  explicit Stopwatch(CUdevice device);

  /// Calls `launch` once, untimed, and returns the stream that it used. Throws if it launched nothing.
  CUstream warm_up(const std::function<void()>& launch) const;
  /// In milliseconds. `reset` may be empty.
  double time(CUstream stream, const std::function<void()>& launch, const std::function<void()>& reset);

 private:
  const Driver& driver_ = Driver::get();
  CUdevice device_;
  std::size_t flush_bytes_;
  std::optional<DeviceBuffer> flush_;  ///< Not before `warm_up` has ruled out a graph capture, which forbids it.
  Event start_{true};
  Event end_{true};
  int flushes_ = 1;
};

}  // namespace preheat
