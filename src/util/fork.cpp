#include "util/fork.hpp"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <memory>
#include <set>

namespace preheat {
namespace {

struct ForkState {
  std::recursive_mutex mutex;
  std::set<std::pair<int, FileIdentity>> close_on_fork_fds;
  std::atomic<std::uint32_t> generation{0};
};

ForkState& state();

void reset_after_fork() {
  ForkState& child = state();
  for (const auto& [fd, identity] : child.close_on_fork_fds) {
    if (identity_of(fd) == identity) ::close(fd);
  }
  child.close_on_fork_fds.clear();
  ++child.generation;
  // The mutex is replaced, not unlocked: a recursive mutex knows its owner by a thread ID, and ours has just changed.
  std::construct_at(&child.mutex);
}

ForkState& state() {
  // This is never destroyed, because other threads may still use it while the process exits.
  static ForkState* const instance = [] {
    auto* created = new ForkState;
    ::pthread_atfork([] { state().mutex.lock(); }, [] { state().mutex.unlock(); }, reset_after_fork);
    return created;
  }();
  return *instance;
}

}  // namespace

std::uint32_t fork_generation() { return state().generation.load(std::memory_order_relaxed); }

std::recursive_mutex& process_mutex() { return state().mutex; }

FileIdentity identity_of(int fd) {
  const int saved_errno = errno;
  struct stat status{};
  ::fstat(fd, &status);
  errno = saved_errno;
  return {status.st_dev, status.st_ino};
}

void set_close_on_fork(int fd, FileIdentity identity, bool enabled) {
  if (enabled) {
    state().close_on_fork_fds.emplace(fd, identity);
  } else {
    state().close_on_fork_fds.erase({fd, identity});
  }
}

}  // namespace preheat
