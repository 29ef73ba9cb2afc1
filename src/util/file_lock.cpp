#include "util/file_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cmath>
#include <thread>

namespace preheat {
namespace {

/// A lock with no heartbeat for this long is broken. That is long enough for a holder that is only starved of CPU, and
/// short compared with the compile that the waiter would otherwise repeat.
constexpr double stale_lock_seconds = 3;

/// Returns whether `path` still names the file that `fd` has open.
bool is_file_at(const fs::path& path, const Fd& fd) {
  struct stat named{};
  struct stat opened{};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(fd.get(), &opened) == 0 && named.st_ino == opened.st_ino;
}

/// An mtime far in the future counts as stale too, so that a skewed clock cannot make a lock last.
bool is_stale_lock(const Fd& fd) {
  struct stat status{};
  return ::fstat(fd.get(), &status) == 0 && std::abs(seconds_since(status.st_mtim)) > stale_lock_seconds;
}

}  // namespace

std::optional<FileLock> FileLock::try_acquire(const fs::path& path) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    Fd fd = Fd::close_on_fork([&] { return ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600); });
    if (!fd) return FileLock(path, {});
    if (::flock(fd.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
      // The previous holder unlinked the file between our `open` and our `flock`, so this lock excludes nobody.
      if (!is_file_at(path, fd)) continue;
      FileLock lock(path, std::move(fd));
      lock.heartbeat();
      return lock;
    }
    if (!is_stale_lock(fd)) break;
    // Someone who has just locked a file that a dead holder left looks stale until their first heartbeat. Give them
    // time for it before breaking the lock.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (is_stale_lock(fd) && is_file_at(path, fd)) ::unlink(path.c_str());
  }
  return std::nullopt;
}

FileLock::~FileLock() {
  if (fd_ && is_file_at(path_, fd_)) ::unlink(path_.c_str());
}

void FileLock::heartbeat() const { ::futimens(fd_.get(), nullptr); }

}  // namespace preheat
