#pragma once

#include <cstddef>
#include <cstdint>

namespace preheat {

/// The value of `checksum`, in half the time. On x86-64 the processor must have AVX2.
std::uint64_t checksum_avx2(const char* bytes, std::size_t size, std::uint64_t seed);

}  // namespace preheat
