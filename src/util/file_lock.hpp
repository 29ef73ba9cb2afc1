#pragma once

#include <optional>

#include "util/file.hpp"

namespace preheat {

/// Saves duplicate work among threads and processes; no result may depend on it. A holder shows that it is alive
/// through `heartbeat`, and loses the lock if it dies or falls silent.
class FileLock {
 public:
  /// Nothing if a live holder has it. Where locking does not work, everyone gets it.
  static std::optional<FileLock> try_acquire(const fs::path& path);

  FileLock(FileLock&&) = default;
  FileLock& operator=(FileLock&&) = delete;
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  /// To be called several times a second.
  void heartbeat() const;

 private:
  FileLock(fs::path path, Fd fd) : path_(std::move(path)), fd_(std::move(fd)) {}

  fs::path path_;
  Fd fd_;
};

}  // namespace preheat
