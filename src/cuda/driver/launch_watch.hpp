#pragma once

#include <utility>

#include "cuda/driver/driver.hpp"

namespace preheat {

/// While it lives, it notes where this thread's launches go.
class LaunchWatch {
 public:
  LaunchWatch() : outer_(std::exchange(innermost(), this)) {}
  LaunchWatch(const LaunchWatch&) = delete;
  LaunchWatch& operator=(const LaunchWatch&) = delete;
  ~LaunchWatch() { innermost() = outer_; }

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
