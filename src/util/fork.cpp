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
  std::set<std::pair<int, FileIdentity>> private_fds;
  std::atomic<std::uint32_t> generation{0};
};

ForkState& state();

void enter_child() {
  ForkState& child = state();
  for (const auto& [fd, identity] : child.private_fds) {
    if (identity_of(fd) == identity) ::close(fd);
  }
  child.private_fds.clear();
  ++child.generation;
  std::construct_at(&child.mutex);  // A recursive mutex knows its owner by a thread ID that the child does not have.
}

ForkState& state() {
  // Never destroyed: threads may still use it while the process exits.
  static ForkState* const instance = [] {
    auto* created = new ForkState;
    ::pthread_atfork([] { state().mutex.lock(); }, [] { state().mutex.unlock(); }, enter_child);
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

void close_in_children(int fd, FileIdentity identity, bool close) {
  if (close) {
    state().private_fds.emplace(fd, identity);
  } else {
    state().private_fds.erase({fd, identity});
  }
}

}  // namespace preheat
