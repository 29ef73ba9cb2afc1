// How anything stored is wrapped. Packs hold this form.
//
//   8 bytes   "preheat" and the envelope's version, 1
//   8 bytes   XXH3 of all that follows, least significant byte first
//   a line    the key
//   the rest  one Zstandard frame, which states its size
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace preheat {

/// Of what is stored under one key, wrapped or not.
constexpr std::uint64_t largest_stored = 256 << 20;

std::string wrap(std::string_view key, std::string_view payload);
/// Throws unless `bytes` are whole and were wrapped with this key. Nothing is decoded before that is known.
std::string unwrap(std::string_view key, std::string_view bytes);

}  // namespace preheat
