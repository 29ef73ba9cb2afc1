// Takes page faults off the compile's thread, by faulting in memory on another core before it is needed.
#pragma once

#include <span>
#include <thread>
#include <vector>

namespace preheat {

/// Starts a thread that has the kernel allocate and clear the pages of `ranges`. First touches are slow in a virtual
/// machine that hands its free memory back to the host. No byte changes, so the memory may already be in use.
///
/// While a page is being cleared, this process's calls of `mmap` block. So the thread must not run during a `dlopen`.
std::jthread prefault(std::vector<std::span<char>> ranges);

/// Makes malloc's arena at least `bytes` larger, and returns the new part, whose pages are untouched.
std::span<char> grow_malloc_arena(std::size_t bytes);

}  // namespace preheat
