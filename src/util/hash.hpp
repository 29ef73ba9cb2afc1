// Hashes: a cryptographic one for keys, and a fast one for detecting damage.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace preheat {

/// Returns the SHA-256 of `bytes` as 64 hexadecimal digits.
std::string digest(std::string_view bytes);

/// Returns the XXH3 of `bytes`. It detects damage at the speed of memory, but collides too easily to serve as a key.
std::uint64_t checksum(std::string_view bytes, std::uint64_t seed = 0);

/// Returns 16 random hexadecimal digits, for names that no other process will pick.
std::string random_name();

}  // namespace preheat
