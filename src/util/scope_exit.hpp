// A scope guard, like std::experimental::scope_exit.
#pragma once

#include <utility>

namespace preheat {

/// Calls a function when it goes out of scope, whether by a return or by an exception.
template <class Action>
class ScopeExit {
 public:
  explicit ScopeExit(Action action) : action_(std::move(action)) {}
  ScopeExit(const ScopeExit&) = delete;
  ScopeExit& operator=(const ScopeExit&) = delete;
  ~ScopeExit() { action_(); }

 private:
  Action action_;
};

}  // namespace preheat
