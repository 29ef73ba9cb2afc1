// Builds nvcc's command line for a request.
//
// nvcc pastes its arguments into shell commands of its own, so a space, a quote or a `$` in a path or a macro would be
// misread or even executed. It therefore runs in a scratch directory and is given only plain names there. That also
// keeps the user's paths out of its output. The scratch directory holds:
//
//   unit/NAME.cu   the source
//   __macros.h     the -D macros, as #define lines
//   memory/        the in-memory headers
//   links/         a symbolic link to each of the user's directories
//   toolkit        a symbolic link to the CUDA installation
#pragma once

#include <string>
#include <vector>

#include "compile/nvcc/tools.hpp"

namespace preheat {

/// A symbolic link under `links/` in the scratch directory.
struct DirectoryLink {
  std::string name;
  fs::path folder;       ///< The link's target, as the user spelled it.
  bool searched = true;  ///< The compiler searches this directory for headers.
};

/// The nvcc command for one request, and the files that it needs and makes. Paths are relative to the scratch
/// directory.
struct NvccCommand {
  /// `request` must be normalised and have its target.
  NvccCommand(const Request& request, const NvccTools& tools);

  static constexpr const char* macros_file = "__macros.h";
  static constexpr const char* headers_depfile = "headers.d";
  static constexpr const char* linker_depfile = "linked.d";

  std::vector<std::string> arguments;  ///< The whole command, starting with nvcc's path.
  std::vector<DirectoryLink> links;
  fs::path source_file;  ///< The caller writes the source here.
  fs::path result;       ///< nvcc leaves the requested code here.
  fs::path ptx;          ///< nvcc leaves the intermediate PTX here.

 private:
  /// Adds a link to `folder`, and returns its path.
  std::string add_link(const fs::path& folder, bool searched);
  /// Adds the request's pass-through flags, with links in place of the paths that they name.
  void add_flags(const Request& request);
};

}  // namespace preheat
