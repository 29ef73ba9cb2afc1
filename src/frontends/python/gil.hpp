// Calling the library without the GIL.
//
// None of the library's own threads ever takes the GIL, so none can deadlock with Python's. What they have to tell
// Python, such as a warning, waits in a queue until a thread of Python's comes back from a call.
#pragma once

#include "frontends/python/binding.hpp"
#include "util/interruption.hpp"

namespace preheat::python {

/// Releases the GIL while it lives. Unlike nanobind's `gil_scoped_release`, it is safe on a daemon thread while the
/// interpreter shuts down; see `take_gil`.
class ReleaseGil {
 public:
  ReleaseGil();
  ReleaseGil(const ReleaseGil&) = delete;
  ReleaseGil& operator=(const ReleaseGil&) = delete;
  ~ReleaseGil();
};

/// Takes the GIL back while it lives. Use it only on a thread that is within a `ReleaseGil`.
class AcquireGil {
 public:
  AcquireGil();
  AcquireGil(const AcquireGil&) = delete;
  AcquireGil& operator=(const AcquireGil&) = delete;
  ~AcquireGil();
};

/// Calls `work` without the GIL, whether or not this thread has it.
void without_gil(const std::function<void()>& work);

/// Runs Python's pending signal handlers, and throws what one raises, such as `KeyboardInterrupt`. Call it within a
/// `ReleaseGil`.
void check_signals();

/// Queues a warning of the library's for `issue_warnings`. Any thread may call this, with or without the GIL.
void queue_warning(std::string_view message);
/// Passes the queued warnings to `warnings.warn`, which raises if a filter turns them into errors.
void issue_warnings();
/// Issues the artifact's log as a `CompileWarning`, unless it is empty. This too may raise.
void warn_of_log(const Artifact& artifact);

/// Makes a call into the library that may take long. It releases the GIL, lets Ctrl-C cancel the waits within `work`,
/// and afterwards issues the queued warnings.
template <class Work>
auto call_blocking(Work work) {
  auto result = [&] {
    const Interruptible interruptible(check_signals);
    const ReleaseGil released;
    return work();
  }();
  issue_warnings();
  return result;
}

}  // namespace preheat::python
