// On x86-64, only this file is compiled with -mavx2. It must not define any inline function with external linkage,
// because the linker could pick that copy for code that runs on a CPU without AVX2.
#include "compile/worker/program/checksum_avx2.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace preheat {

std::uint64_t checksum_avx2(const char* bytes, std::size_t size, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes, size, seed);
}

}  // namespace preheat
