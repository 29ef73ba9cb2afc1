#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace preheat {

/// SHA-256 as 64 hexadecimal digits.
std::string digest(std::string_view bytes);

/// XXH3: notices damage, at the speed of memory. Not for keys.
std::uint64_t checksum(std::string_view bytes, std::uint64_t seed = 0);

/// 16 random hexadecimal digits, for file names that no other process will pick.
std::string random_name();

}  // namespace preheat
