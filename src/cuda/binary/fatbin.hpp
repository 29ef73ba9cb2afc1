// Writes fatbins, the containers that hold one module's code for several targets.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cuda/toolchain/target.hpp"

namespace preheat {

struct FatbinEntry {
  ListedTarget target;
  std::string_view code;  ///< This is PTX if `target.ptx` is set, and otherwise a cubin.
};

/// Returns an uncompressed fatbin, laid out as `fatbinary` would write it. NVIDIA's own writer is not used, because it
/// is not among the wheels that come with NVRTC.
std::string write_fatbin(std::span<const FatbinEntry> entries);

}  // namespace preheat
