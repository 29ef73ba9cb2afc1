// Starts the library's own threads.
#pragma once

#include <csignal>
#include <system_error>
#include <thread>
#include <utility>

#include "util/scope_exit.hpp"

namespace preheat {

/// Starts a thread that has every signal blocked. The program's signals then go to its own threads, and a write to a
/// broken socket fails with EPIPE and does not end the process. If no thread can be started, the result is not
/// joinable.
template <class Body>
std::thread start_thread_without_signals(Body body) {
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
