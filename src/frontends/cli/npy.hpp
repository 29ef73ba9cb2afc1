// NumPy's .npy files: a magic string, a version, the length of a header, the header (a Python dictionary), the data.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "util/file.hpp"

namespace preheat::cli {

struct NpyArray {
  char kind = 0;  ///< NumPy's letter: b, i, u, f, c, or V for bytes that it has no type for, such as bfloat16.
  std::uint32_t item_size = 0;
  std::vector<std::uint64_t> shape;
  std::string data;  ///< In C order, little-endian.

  /// Zeros.
  static NpyArray make(char kind, std::uint32_t item_size, std::vector<std::uint64_t> shape);
  /// `what` names the file in errors.
  static NpyArray parse(std::string bytes, const std::string& what);
  static NpyArray load(const fs::path& path);

  [[nodiscard]] std::string serialise() const;
  /// Such as "float32".
  [[nodiscard]] std::string dtype() const;
};

}  // namespace preheat::cli
