// Lets the tuner find out which stream a user's callback launches on, so that it can time that stream.
#pragma once

#include <utility>

#include "cuda/driver/driver.hpp"

namespace preheat {

/// Records the device and the stream of this thread's latest launch, for as long as it lives. If several are nested,
/// only the innermost is told.
class LaunchObserver {
 public:
  LaunchObserver() : outer_(std::exchange(innermost(), this)) {}
  LaunchObserver(const LaunchObserver&) = delete;
  LaunchObserver& operator=(const LaunchObserver&) = delete;
  ~LaunchObserver() { innermost() = outer_; }

  /// Every launch calls this.
  static void note(CUdevice launched_on, CUstream launched_in) {
    if (LaunchObserver* observer = innermost()) observer->last = {launched_on, launched_in};
  }

  std::optional<std::pair<CUdevice, CUstream>> last;

 private:
  static LaunchObserver*& innermost() {
    thread_local LaunchObserver* observer = nullptr;
    return observer;
  }

  LaunchObserver* outer_;
};

}  // namespace preheat
