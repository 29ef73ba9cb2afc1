#pragma once

#include <string>
#include <vector>

#include "cuda/toolchain/installation.hpp"
#include "util/config.hpp"

namespace preheat {

/// All that compiles use. Its CUDA parts come from one installation, and are never mixed with another's.
struct Toolchain {
  /// Takes the first complete installation, or else the least incomplete; the error lists what there is.
  static Toolchain find(const Config& config);
  /// All that the nvcc back end needs of it.
  static Toolchain without_nvrtc(const Config& config);

  Installation cuda;
  fs::path cutlass_headers;  ///< Empty if there are none.
  std::string build_id;      ///< Tells this build of NVRTC from all others, wherever it lies.
  std::vector<HeaderFolder> include_dirs;
};

/// Where installations are looked for, in order.
std::vector<fs::path> search_roots(const Config& config);

/// Tells these files from all other builds of them, wherever they lie. One that is missing counts as that.
std::string build_id_of(const std::vector<fs::path>& files);

/// Each is empty if there is none. The first looks in `bin` of each root, and then on PATH, unless it is `named`.
fs::path find_cuda_program(const Config& config, const std::string& name, const fs::path& named);
fs::path find_on_path(const std::string& name);

/// A file of the installation that this code is part of, by its place under a prefix and in the Python package; empty
/// if it is in neither.
fs::path find_own_file(const fs::path& in_prefix, const fs::path& in_package);
/// The worker program: `Config::worker`, or else the one beside this code.
fs::path find_worker(const Config& config);

}  // namespace preheat
