// Calling the library without the GIL. None of its threads ever takes the GIL, so none can deadlock with Python's.
#pragma once

#include "frontends/python/binding.hpp"
#include "util/interruption.hpp"

namespace preheat::python {

/// Other Python threads run while it lives.
class Unlocked {
 public:
  Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();
};

/// Within an `Unlocked`, takes the GIL back for a while.
class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked();
};

/// Calls `work` without the GIL, whether or not this thread has it.
void without_gil(const std::function<void()>& work);

/// Throws what a signal's handler raises. Call it within an `Unlocked`.
void check_signals();

/// Keeps a warning of the library's, from any thread, for `issue_warnings`.
void hold_warning(std::string_view message);
/// Gives those to `warnings.warn`, which may raise.
void issue_warnings();
/// Likewise for what the compiler said of an artifact.
void issue_log(const Artifact& artifact);

/// Calls `work` without the GIL, so that Ctrl-C can end it, and then issues the warnings that have come.
template <class Work>
auto waiting(Work work) {
  auto result = [&] {
    const Interruptible interruptible(check_signals);
    const Unlocked unlocked;
    return work();
  }();
  issue_warnings();
  return result;
}

}  // namespace preheat::python
