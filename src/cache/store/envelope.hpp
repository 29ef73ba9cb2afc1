// The envelope around everything that is stored in a cache or a pack. It compresses the payload, and lets a reader
// detect truncation, flipped bits, and a value that has ended up under the wrong key. It does not protect against
// someone who can write to the store. Packs contain this format, so it must not change.
//
//   8 bytes    "preheat" and the envelope's version, 1
//   8 bytes    the XXH3 of all that follows, least significant byte first
//   one line   the key
//   the rest   the payload as one Zstandard frame, which states its decompressed size
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace preheat {

/// The limit on the size of a stored value, both with and without its envelope. It bounds what a reader allocates.
constexpr std::uint64_t max_stored_bytes = 256 << 20;

/// Puts `payload` in an envelope. Throws if it is so large that the result might exceed `max_stored_bytes`.
std::string wrap(std::string_view key, std::string_view payload);
/// Returns the payload. Throws unless `bytes` are undamaged and were wrapped with this key, both of which are checked
/// before anything is decompressed.
std::string unwrap(std::string_view key, std::string_view bytes);

}  // namespace preheat
