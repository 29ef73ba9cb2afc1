// Keeps the library usable in a child that the caller forks, as Python's multiprocessing and PyTorch's data loaders do.
//
// Such a child has a copy of all our memory but none of our threads. A mutex that one of them held stays locked for
// ever, the data that it guards may be half updated, and our sockets are shared with the parent. Three tools deal with
// that:
//
//   1. Small process-wide state is guarded by `process_mutex`, which `fork` waits for. The child goes on using it.
//   2. Objects with threads or mutexes of their own note the `fork_generation`. The child leaks them, and
//      makes new ones.
//   3. Channels and file locks are opened with `Fd::close_on_fork` (util/fd.hpp). The child closes them at once.
#pragma once

#include <cstdint>
#include <mutex>
#include <utility>

namespace preheat {

/// Returns a number that increases in the child at every `fork`. An object that was made under another value was
/// inherited, and must be neither used nor destroyed: its destructor would join threads that do not exist.
std::uint32_t fork_generation();

/// Returns the mutex that a `pthread_atfork` handler holds across `fork`, so that whatever it guards is consistent in
/// the child. Hold it briefly, since it blocks every fork, and many unrelated parts of the library share it.
std::recursive_mutex& process_mutex();

/// The device and inode of an open file. Both are 0 for a descriptor that is not open.
using FileIdentity = std::pair<std::uint64_t, std::uint64_t>;
FileIdentity identity_of(int fd);

/// Sets whether forked children close `fd`. They do so only if it still refers to the file `identity`. The caller must
/// hold `process_mutex`.
void set_close_on_fork(int fd, FileIdentity identity, bool enabled);

}  // namespace preheat
