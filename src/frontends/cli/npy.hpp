// NumPy's .npy files: a magic string, a version, the length of a header, the header (a Python dictionary), the data.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "util/file.hpp"

namespace preheat::cli {

/// An array in host memory, as `run` loads and saves it.
struct NpyArray {
  char kind = 0;  ///< NumPy's letter: b, i, u, f, c, or V for bytes that it has no type for, such as bfloat16.
  std::uint32_t item_size = 0;
  std::vector<std::uint64_t> shape;
  std::string data;  ///< In C order, little-endian.

  /// Returns an array of zeros.
  static NpyArray make(char kind, std::uint32_t item_size, std::vector<std::uint64_t> shape);
  /// Parses the contents of a file. `what` names the file in errors.
  static NpyArray parse(std::string bytes, const std::string& what);
  static NpyArray load(const fs::path& path);

  [[nodiscard]] std::string serialise() const;
  /// Returns the name of the element type for messages, such as "float32".
  [[nodiscard]] std::string dtype() const;
};

}  // namespace preheat::cli
