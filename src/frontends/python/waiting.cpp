#include "frontends/python/waiting.hpp"

#include <unistd.h>

#include <atomic>

#include "util/fork.hpp"

namespace preheat::python {
namespace {

/// Guarded by `process_mutex`.
std::vector<std::string>& held_warnings() {
  static auto* const held = new std::vector<std::string>;
  return *held;
}

std::atomic<bool> any_held{false};

void warn(std::string_view message, const char* category) {
  const nb::module_ errors = nb::module_::import_("preheat._errors");
  errors.attr("warn")(to_str(message), errors.attr(category));
}

thread_local PyThreadState* parked_state = nullptr;

void drop_gil() { parked_state = PyEval_SaveThread(); }

/// Before 3.14, Python ends a daemon thread that wants the GIL during shutdown by unwinding its stack, which would
/// abort the process from within a destructor. Such a thread sleeps instead, as in later versions.
void take_gil() {
  try {
    PyEval_RestoreThread(parked_state);
  } catch (...) {
    for (;;) ::pause();
  }
}

}  // namespace

Unlocked::Unlocked() { drop_gil(); }
Unlocked::~Unlocked() { take_gil(); }

Locked::Locked() { take_gil(); }
Locked::~Locked() { drop_gil(); }

void without_gil(const std::function<void()>& work) {
  std::optional<Unlocked> unlocked;
  if (Py_IsInitialized() != 0 && PyGILState_GetThisThreadState() != nullptr && PyGILState_Check() != 0)
    unlocked.emplace();
  work();
}

void check_signals() {
  const Locked locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void hold_warning(std::string_view message) {
  const std::scoped_lock lock(process_mutex());
  held_warnings().emplace_back(message);
  any_held = true;
}

void issue_warnings() {
  while (any_held) {
    std::unique_lock lock(process_mutex());
    const std::string message = std::move(held_warnings().front());
    held_warnings().erase(held_warnings().begin());
    any_held = !held_warnings().empty();
    lock.unlock();
    warn(message, "PreheatWarning");
  }
}

void issue_log(const Artifact& artifact) {
  if (!artifact.log().empty()) warn(artifact.log(), "CompileWarning");
}

}  // namespace preheat::python
