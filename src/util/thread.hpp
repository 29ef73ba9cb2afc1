#pragma once

#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

#include "util/scope_exit.hpp"

namespace preheat {

/// A thread with every signal blocked: the caller's signals are for the caller's threads, and a broken pipe is only an
/// error. It is not joinable if none could be started.
template <class Body>
std::thread start_quiet_thread(Body body) {
  sigset_t all;
  sigset_t previous;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, &previous);
  const ScopeExit restore([&] { ::pthread_sigmask(SIG_SETMASK, &previous, nullptr); });
  try {
    return std::thread(std::move(body));
  } catch (const std::system_error&) {
    return {};
  }
}

}  // namespace preheat
