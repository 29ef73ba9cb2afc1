#include "frontends/python/gil.hpp"

#include <unistd.h>

#include <atomic>

#include "util/fork.hpp"

namespace preheat::python {
namespace {

/// Returns the queue, which `process_mutex` guards.
std::vector<std::string>& queued_warnings() {
  static auto* const held = new std::vector<std::string>;
  return *held;
}

/// This spares the usual call, which has no warning, from taking the lock.
std::atomic<bool> any_queued{false};

void warn(std::string_view message, const char* category) {
  const nb::module_ errors = nb::module_::import_("preheat._errors");
  errors.attr("warn")(to_str(message), errors.attr(category));
}

thread_local PyThreadState* saved_thread_state = nullptr;

void drop_gil() { saved_thread_state = PyEval_SaveThread(); }

/// Before 3.14, Python ends a daemon thread that wants the GIL during shutdown by unwinding its stack, which would
/// abort the process from within a destructor. Such a thread sleeps instead, as in later versions.
void take_gil() {
  try {
    PyEval_RestoreThread(saved_thread_state);
  } catch (...) {
    for (;;) ::pause();
  }
}

}  // namespace

ReleaseGil::ReleaseGil() { drop_gil(); }
ReleaseGil::~ReleaseGil() { take_gil(); }

AcquireGil::AcquireGil() { take_gil(); }
AcquireGil::~AcquireGil() { drop_gil(); }

void without_gil(const std::function<void()>& work) {
  std::optional<ReleaseGil> unlocked;
  if (Py_IsInitialized() != 0 && PyGILState_GetThisThreadState() != nullptr && PyGILState_Check() != 0)
    unlocked.emplace();
  work();
}

void check_signals() {
  const AcquireGil acquired;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void queue_warning(std::string_view message) {
  const std::scoped_lock lock(process_mutex());
  queued_warnings().emplace_back(message);
  any_queued = true;
}

void issue_warnings() {
  while (any_queued) {
    std::unique_lock lock(process_mutex());
    const std::string message = std::move(queued_warnings().front());
    queued_warnings().erase(queued_warnings().begin());
    any_queued = !queued_warnings().empty();
    lock.unlock();
    warn(message, "PreheatWarning");
  }
}

void warn_of_log(const Artifact& artifact) {
  if (!artifact.log().empty()) warn(artifact.log(), "CompileWarning");
}

}  // namespace preheat::python
