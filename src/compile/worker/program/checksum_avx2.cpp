// On x86-64 this file alone is compiled for AVX2, so it must define nothing inline that another file could link to.
#include "compile/worker/program/checksum_avx2.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace preheat {

std::uint64_t checksum_avx2(const char* bytes, std::size_t size, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes, size, seed);
}

}  // namespace preheat
