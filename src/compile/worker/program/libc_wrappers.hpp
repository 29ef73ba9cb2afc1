// Controls the libc functions that the worker program interposes.
//
// NVRTC and nvJitLink have no hooks for their file accesses, their memory or their intermediate code. But the dynamic
// linker binds a library's calls to the executable's definitions ahead of libc's, so the worker defines and exports
// these functions itself, with no need for LD_PRELOAD:
//
//   fopen, stat     to serve and record headers                         (file_view.hpp)
//   mmap, munmap    to place and fill the PCH heap                      (pch_heap.hpp)
//   strlen          to see the PTX on its way to the assembler          (ptx_tap.hpp)
//   dlopen          to pick companion libraries and keep the driver out
//   getpid          to make generated symbol names reproducible
//
// Each behaves like libc's until one of the functions below turns its hook on. All hooks but that of `dlopen` are
// thread-local, so the worker's helper threads always get the real functions.
#pragma once

#include <string>

namespace preheat {

class FileView;
class PchHeap;
class PtxTap;

/// Sends this thread's calls of `fopen` and `stat` to `view`. Null restores the real functions.
void redirect_files(FileView* view);
/// Offers this thread's calls of `mmap` and `munmap` to `heap` before they go to the kernel.
void redirect_mappings(PchHeap* heap);
/// Shows `tap` each PTX text that this thread passes to `strlen`. Null turns that off.
void redirect_ptx(PtxTap* tap);
/// Makes `dlopen` look in `folder` first, and fail for libcuda.so. With the driver loaded, NVRTC would keep a cache of
/// its own in the user's home directory.
void confine_libraries(std::string folder);
/// Makes `getpid` return `id` on this thread. 0 restores the real ID.
void pretend_process_id(int id);

}  // namespace preheat
