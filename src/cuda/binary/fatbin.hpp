#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cuda/toolchain/target.hpp"

namespace preheat {

struct FatbinEntry {
  ListedTarget target;
  std::string_view code;  ///< A cubin, or PTX if the target says so.
};

/// An uncompressed fatbin, as `fatbinary` would write it. NVIDIA's own writer is no part of the wheels that NVRTC
/// needs.
std::string write_fatbin(std::span<const FatbinEntry> entries);

}  // namespace preheat
