#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

#include "util/fail.hpp"

namespace preheat {

/// Throws unless all of it lies within `bytes`.
inline std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) reject("it is cut short or damaged");
  return bytes.substr(offset, size);
}

template <class T>
T load_at(std::string_view bytes, std::uint64_t offset) {
  std::array<char, sizeof(T)> raw{};
  slice(bytes, offset, raw.size()).copy(raw.data(), raw.size());
  return std::bit_cast<T>(raw);
}

}  // namespace preheat
