// Bounds-checked reads for the parsers of binary formats, whose input may be truncated or damaged.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "util/fail.hpp"

namespace preheat {

/// Returns `size` bytes from `offset`. Throws unless they all lie within `bytes`.
inline std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) reject("it is cut short or damaged");
  return bytes.substr(offset, size);
}

/// Copies a `T` from `offset`, which need not be aligned. Throws unless it lies within `bytes`.
template <class T>
T load_at(std::string_view bytes, std::uint64_t offset) {
  std::array<char, sizeof(T)> raw{};
  slice(bytes, offset, raw.size()).copy(raw.data(), raw.size());
  return std::bit_cast<T>(raw);
}

}  // namespace preheat
