// What keeps the library usable in a forked child, which has none of its parent's threads.
#pragma once

#include <cstdint>
#include <mutex>
#include <utility>

namespace preheat {

/// Differs between a process and its forked children. State with threads or locks remembers the value that it was
/// made under, and is abandoned, not used or destroyed, under any other.
std::uint32_t fork_generation();

/// The one lock that is held across `fork`, so that what it guards is whole in the child. Hold it briefly.
std::recursive_mutex& process_mutex();

/// A device and an inode; zeros for a descriptor that is not open.
using FileIdentity = std::pair<std::uint64_t, std::uint64_t>;
FileIdentity identity_of(int fd);

/// Has a forked child close `fd`, if it is still that file, so that it holds none of its parent's sockets and locks.
/// Needs `process_mutex`.
void close_in_children(int fd, FileIdentity identity, bool close);

}  // namespace preheat
