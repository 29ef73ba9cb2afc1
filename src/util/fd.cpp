#include "util/fd.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace preheat {

Fd::~Fd() {
  if (fd_ < 0) return;
  const int saved_errno = errno;
  if (!close_on_fork_) {
    ::close(fd_);
  } else if (generation_ == fork_generation()) {  // A forked child has closed it already, and may reuse the number.
    const std::scoped_lock lock(process_mutex());
    set_close_on_fork(fd_, identity_, false);
    if (get() >= 0) ::close(fd_);
  }
  errno = saved_errno;
}

void Fd::swap(Fd& other) noexcept {
  std::swap(fd_, other.fd_);
  std::swap(close_on_fork_, other.close_on_fork_);
  std::swap(generation_, other.generation_);
  std::swap(identity_, other.identity_);
}

void Fd::mark_close_on_fork() {
  // If the caller has closed a standard stream, we may have been given its number. Move away from it, or the caller's
  // next print would go into our socket.
  if (fd_ >= 0 && fd_ <= STDERR_FILENO) *this = Fd(::fcntl(fd_, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (fd_ < 0) return;
  close_on_fork_ = true;
  generation_ = fork_generation();
  identity_ = identity_of(fd_);
  set_close_on_fork(fd_, identity_, true);
}

}  // namespace preheat
