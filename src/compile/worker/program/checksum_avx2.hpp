// A faster build of the checksum, for verifying PCH files of hundreds of MiB on every load.
#pragma once

#include <cstddef>
#include <cstdint>

namespace preheat {

/// Returns the same value as `checksum` in half the time. On x86-64, the caller must first check that the CPU has AVX2.
std::uint64_t checksum_avx2(const char* bytes, std::size_t size, std::uint64_t seed);

}  // namespace preheat
