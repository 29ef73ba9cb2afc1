// Ownership of file descriptors, including those that a forked child must not inherit.
#pragma once

#include <cstdint>
#include <mutex>
#include <utility>

#include "util/fork.hpp"

namespace preheat {

/// Owns a file descriptor, and closes it without disturbing `errno`.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept { swap(other); }
  Fd& operator=(Fd&& other) noexcept {
    Fd(std::move(other)).swap(*this);
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd();

  /// Calls `open`, and makes the descriptor that it returns close in every forked child. Linux has O_CLOEXEC but no
  /// such flag for `fork`. Use it for sockets and locks: a child's copy would keep a worker from seeing end-of-file, or
  /// keep an `flock` held after its owner has died. `process_mutex` ensures that no thread forks between the two steps.
  template <class Open>
  static Fd close_on_fork(Open open) {
    const std::scoped_lock lock(process_mutex());
    Fd result(open());
    result.mark_close_on_fork();
    return result;
  }

  /// Returns the descriptor, or -1 if it is no longer ours. Close-on-fork descriptors live long, and meanwhile the
  /// program may close all descriptors, as daemons do, and reuse the number. So their device and inode are checked on
  /// every use.
  [[nodiscard]] int get() const { return !close_on_fork_ || identity_of(fd_) == identity_ ? fd_ : -1; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  void swap(Fd& other) noexcept;
  void mark_close_on_fork();

  int fd_ = -1;
  bool close_on_fork_ = false;
  std::uint32_t generation_ = 0;  ///< The `fork_generation` in which it was opened.
  FileIdentity identity_{};
};

}  // namespace preheat
