#pragma once

#include <string>
#include <vector>

#include <preheat/request.hpp>

#include "cuda/toolchain/toolchain.hpp"
#include "util/fields.hpp"

namespace preheat {

/// nvcc and its host compiler, as one request is to use them.
struct NvccTools {
  /// Throws, saying which is missing.
  static NvccTools find(const Config& config, const Toolchain& toolchain, const Request& request);

  /// Their builds, and the variables that steer them.
  [[nodiscard]] Fields key() const;
  [[nodiscard]] fs::path root() const { return nvcc.parent_path().parent_path(); }

  fs::path nvcc;
  fs::path host_compiler;
  std::string path_variable;
  std::vector<std::string> variables;  ///< As NAME=VALUE.
  fs::path cutlass_headers;
  std::vector<HeaderFolder> header_roots;
};

}  // namespace preheat
