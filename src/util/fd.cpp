#include "util/fd.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

namespace preheat {

Fd::~Fd() {
  if (fd_ < 0) return;
  const int saved_errno = errno;
  if (!unshared_) {
    ::close(fd_);
  } else if (generation_ == fork_generation()) {  // In a forked child it is closed already, and its number reused.
    const std::scoped_lock lock(process_mutex());
    close_in_children(fd_, identity_, false);
    if (get() >= 0) ::close(fd_);
  }
  errno = saved_errno;
}

void Fd::swap(Fd& other) noexcept {
  std::swap(fd_, other.fd_);
  std::swap(unshared_, other.unshared_);
  std::swap(generation_, other.generation_);
  std::swap(identity_, other.identity_);
}

void Fd::unshare() {
  // A caller that has closed its standard streams must not print into our socket.
  if (fd_ >= 0 && fd_ <= STDERR_FILENO) *this = Fd(::fcntl(fd_, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (fd_ < 0) return;
  unshared_ = true;
  generation_ = fork_generation();
  identity_ = identity_of(fd_);
  close_in_children(fd_, identity_, true);
}

}  // namespace preheat
