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

/// Long enough for a holder that is only starved of CPU, short beside the compile that a waiter would repeat.
constexpr double silent_seconds = 3;

bool still_named(const fs::path& path, const Fd& fd) {
  struct stat named{};
  struct stat opened{};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(fd.get(), &opened) == 0 && named.st_ino == opened.st_ino;
}

bool is_silent(const Fd& fd) {
  struct stat status{};
  return ::fstat(fd.get(), &status) == 0 && std::abs(seconds_since(status.st_mtim)) > silent_seconds;
}

}  // namespace

std::optional<FileLock> FileLock::try_acquire(const fs::path& path) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    Fd fd = Fd::unshared([&] { return ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600); });
    if (!fd) return FileLock(path, {});
    if (::flock(fd.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
      if (!still_named(path, fd)) continue;  // The last holder removed this file as it let go.
      FileLock lock(path, std::move(fd));
      lock.heartbeat();
      return lock;
    }
    if (!is_silent(fd)) break;
    // A new holder of a dead one's file looks silent until its first heartbeat.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (is_silent(fd) && still_named(path, fd)) ::unlink(path.c_str());
  }
  return std::nullopt;
}

FileLock::~FileLock() {
  if (fd_ && still_named(path_, fd_)) ::unlink(path_.c_str());
}

void FileLock::heartbeat() const { ::futimens(fd_.get(), nullptr); }

}  // namespace preheat
