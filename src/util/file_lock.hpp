// A lock between processes that a dead or stopped holder cannot keep.
#pragma once

#include <optional>

#include "util/file.hpp"

namespace preheat {

/// An advisory lock that saves threads and processes from doing the same work twice. It is only an optimisation: two
/// callers can hold it at once, so no result may depend on it.
///
/// `flock` alone releases the lock when its holder dies, but a holder that is stopped by Ctrl-Z or a debugger would
/// block everyone for ever. So the holder also calls `heartbeat`, which updates the file's mtime. A waiter that finds
/// the mtime stale unlinks the file and locks a new one under the same name. The old holder is left with a lock on an
/// inode that nobody can reach, and is not told.
class FileLock {
 public:
  /// Returns nothing if a live holder has the lock. Where the file cannot be created or locked, every caller succeeds.
  static std::optional<FileLock> try_acquire(const fs::path& path);

  FileLock(FileLock&&) = default;
  FileLock& operator=(FileLock&&) = delete;
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  /// Shows waiters that the holder is still running. Call it several times a second.
  void heartbeat() const;

 private:
  FileLock(fs::path path, Fd fd) : path_(std::move(path)), fd_(std::move(fd)) {}

  fs::path path_;
  Fd fd_;
};

}  // namespace preheat
