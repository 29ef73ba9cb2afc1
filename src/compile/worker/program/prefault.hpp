#pragma once

#include <span>
#include <thread>
#include <vector>

namespace preheat {

/// A thread that has the kernel allocate and clear the pages of `ranges` ahead of their first use, which is slow in a
/// virtual machine that hands its free memory back to the host. It changes no byte, so the memory may be in use.
///
/// Each page holds up this process's calls of mmap while it is cleared. So it must not run beside `dlopen`.
std::jthread prefault(std::vector<std::span<char>> ranges);

/// Makes malloc's arena at least `bytes` larger, and returns the new part, whose pages are untouched.
std::span<char> grow_malloc_arena(std::size_t bytes);

}  // namespace preheat
