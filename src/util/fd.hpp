#pragma once

#include <cstdint>
#include <mutex>
#include <utility>

#include "util/fork.hpp"

namespace preheat {

/// Owns a file descriptor.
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

  /// Calls `open` for a descriptor that no forked child keeps: a socket or a lock.
  template <class Open>
  static Fd unshared(Open open) {
    const std::scoped_lock lock(process_mutex());
    Fd result(open());
    result.unshare();
    return result;
  }

  /// An unshared one is held for long, and a program that closes all its descriptors may since have put a file of its
  /// own under that number; then this is -1.
  [[nodiscard]] int get() const { return !unshared_ || identity_of(fd_) == identity_ ? fd_ : -1; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  void swap(Fd& other) noexcept;
  void unshare();

  int fd_ = -1;
  bool unshared_ = false;
  std::uint32_t generation_ = 0;
  FileIdentity identity_{};
};

}  // namespace preheat
