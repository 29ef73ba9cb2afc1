#pragma once

#include <string>
#include <vector>

#include "util/file.hpp"

namespace preheat {

struct HeaderFolder {
  std::string role;  ///< "cccl", "cuda", "crt", "curand" or "cutlass"; of several, the first.
  fs::path path;
};

/// One NVRTC, and those of its companions that lie with it and belong to the same major release. A part that is
/// missing is empty. Nothing is loaded to find this out.
struct Installation {
  std::string layout;  ///< "toolkit", "pip" or "conda"
  fs::path root;
  int major = 0;
  fs::path nvrtc;
  fs::path builtins;
  fs::path nvjitlink;
  fs::path runtime_headers;
  fs::path cccl_headers;
  fs::path crt_headers;
  fs::path curand_headers;
  std::vector<std::string> mismatches;  ///< Parts of another release that lie here, and are not used.

  [[nodiscard]] bool can_compile() const { return !builtins.empty(); }
  /// As 1000 * major + 10 * minor, by the name of its builtins.
  [[nodiscard]] int version() const;
  /// The wheels that would bring what is missing.
  [[nodiscard]] std::vector<std::string> missing_wheels(bool optional_too) const;
  [[nodiscard]] std::vector<HeaderFolder> include_dirs() const;
  /// libcudadevrt.a, which kernels that launch kernels are linked with; empty if there is none.
  [[nodiscard]] fs::path device_runtime() const;
  /// One line, with what is missing or mismatched.
  [[nodiscard]] std::string describe() const;
};

/// What a toolkit, a conda or Python environment, a site-packages folder or its `nvidia` folder holds; newest first.
std::vector<Installation> installations_under(const fs::path& root);

/// The folders in any of those places whose `bin` may hold CUDA's programs.
std::vector<fs::path> program_prefixes_under(const fs::path& root);

/// The include directory of a CUTLASS checkout, or of CUTLASS in any of the places above; empty if there is none.
fs::path cutlass_under(const fs::path& root);

/// `root` itself, and the package folders of the Python environment that it may be.
std::vector<fs::path> package_folders(const fs::path& root);

}  // namespace preheat
