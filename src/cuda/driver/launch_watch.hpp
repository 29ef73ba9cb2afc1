// Lets the tuner find out which stream a user's callback launches on, so that it can time that stream.
#pragma once

#include <utility>

#include "cuda/driver/driver.hpp"

namespace preheat {

/// Records the device and the stream of this thread's latest launch, for as long as it lives. If several are nested,
/// only the innermost is told.
class LaunchWatch {
 public:
  LaunchWatch() : outer_(std::exchange(innermost(), this)) {}
  LaunchWatch(const LaunchWatch&) = delete;
  LaunchWatch& operator=(const LaunchWatch&) = delete;
  ~LaunchWatch() { innermost() = outer_; }

  /// Every launch calls this.
  static void note(CUdevice launched_on, CUstream launched_in) {
    if (LaunchWatch* watch = innermost()) watch->last = {launched_on, launched_in};
  }

  std::optional<std::pair<CUdevice, CUstream>> last;

 private:
  static LaunchWatch*& innermost() {
    thread_local LaunchWatch* watch = nullptr;
    return watch;
  }

  LaunchWatch* outer_;
};

}  // namespace preheat
