#pragma once

#include <optional>

#include "cuda/driver/driver.hpp"

namespace preheat {

/// Sees that a context is current while it lives. With a device, that is its primary context, and the caller's comes
/// back afterwards. Without, it is the caller's, or else device 0's, which then stays, as the CUDA runtime has it.
class ContextScope {
 public:
  explicit ContextScope(std::optional<int> device = std::nullopt);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  [[nodiscard]] const Driver& driver() const { return driver_; }
  /// Unlike a context's handle, this is not reused after a reset.
  [[nodiscard]] unsigned long long id() const { return id_; }
  [[nodiscard]] CUdevice device() const;

 private:
  const Driver& driver_;
  unsigned long long id_ = 0;
  bool pushed_ = false;
};

/// For a `ContextScope` around work on this device's memory: nothing if the caller's context is of that device already.
std::optional<int> device_unless_current(std::optional<int> device);

/// Lets this thread load and unload code while a stream is being captured into a graph.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Driver& driver) : driver_(driver) { driver_.cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { driver_.cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  const Driver& driver_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace preheat
