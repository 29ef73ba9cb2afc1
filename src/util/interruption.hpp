#pragma once

#include <chrono>
#include <utility>

namespace preheat {

/// While it lives, this thread's long waits call `check` now and then. What that throws cancels the work that is
/// awaited, and goes on to the caller. This is how Ctrl-C reaches a call from Python.
class Interruptible {
 public:
  using Check = void (*)();
  /// Prompt to a person, and costs nothing.
  static constexpr std::chrono::milliseconds interval{50};

  explicit Interruptible(Check check) : outer_(std::exchange(current(), check)) {}
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { current() = outer_; }

  static bool in_force() { return current() != nullptr; }
  static void check() {
    if (in_force()) current()();
  }

 private:
  static Check& current() {
    thread_local Check check = nullptr;
    return check;
  }

  Check outer_;
};

}  // namespace preheat
