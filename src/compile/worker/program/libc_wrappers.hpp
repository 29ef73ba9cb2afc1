// The worker program exports its own fopen, stat, mmap and a few more, so NVRTC calls those. This is how the rest of
// the program steers them.
#pragma once

#include <string>

namespace preheat {

class FileView;
class PchHeap;
class PtxTap;

/// From now on this thread's fopen and stat go through `view`; null ends that.
void redirect_files(FileView* view);
/// From now on this thread's mmap and munmap are offered to `heap` first.
void redirect_mappings(PchHeap* heap);
/// From now on `tap` is shown each PTX text whose length this thread takes; null ends that.
void redirect_ptx(PtxTap* tap);
/// From now on dlopen refuses the driver, through which NVRTC would keep a cache of its own in the user's home, and
/// looks in `folder` first for the rest.
void confine_libraries(std::string folder);
/// What this thread's getpid answers; 0 for the truth.
void pretend_process_id(int id);

}  // namespace preheat
