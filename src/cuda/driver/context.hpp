// Scope guards for the calling thread's CUDA context and its stream-capture mode.
#pragma once

#include <optional>

#include "cuda/driver/driver.hpp"

namespace preheat {

/// Ensures that the thread has a current context while this object lives.
///
/// If a device is given, its primary context is pushed, and the caller's context is restored afterwards. Otherwise the
/// caller's context is used. If there is none, the primary context of device 0 is made current and stays so, as with
/// the CUDA runtime. Using primary contexts lets preheat share memory and streams with the runtime and the frameworks.
class ContextScope {
 public:
  explicit ContextScope(std::optional<int> device = std::nullopt);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  [[nodiscard]] const Driver& driver() const { return driver_; }
  /// Returns the context's unique ID. Use it as a key: the handle is reused after a device reset, and the ID is not.
  [[nodiscard]] unsigned long long id() const { return id_; }
  [[nodiscard]] CUdevice device() const;

 private:
  const Driver& driver_;
  unsigned long long id_ = 0;
  bool pushed_ = false;
};

/// Returns the argument for a `ContextScope` around work on this device's memory. It is empty if the caller's context
/// is on that device already, so that a context that the caller created is not replaced by the primary one.
std::optional<int> device_unless_current(std::optional<int> device);

/// Puts the thread in relaxed capture mode while this object lives. In the default mode, loading or unloading code
/// while a stream is being captured into a graph can invalidate the capture.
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
