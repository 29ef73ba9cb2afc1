// Lets a language binding interrupt a call that is waiting for a compile.
#pragma once

#include <chrono>
#include <utility>

namespace preheat {

/// Installs a check that this thread's long waits call at every `interval`, for as long as the object lives. If the
/// check throws, the awaited work is cancelled and the exception reaches the caller. This is how Ctrl-C ends a call
/// from Python, whose signal handlers run only when someone asks for them.
class Interruptible {
 public:
  using Check = void (*)();
  /// This feels immediate to a person, and is too seldom to cost measurable time.
  static constexpr std::chrono::milliseconds interval{50};

  explicit Interruptible(Check check) : outer_(std::exchange(current(), check)) {}
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { current() = outer_; }

  /// Returns whether this thread has a check installed.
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
