// nvcc pastes its arguments into shell commands of its own. So it runs in a scratch folder, and is given only plain
// names there: macros are in a header, and each directory is a link. Its output then holds no path of the user's
// either.
#pragma once

#include <string>
#include <vector>

#include "compile/nvcc/tools.hpp"

namespace preheat {

/// A link under `links/` in the scratch folder.
struct Alias {
  std::string name;
  fs::path folder;       ///< What it stands for, as the user spelled it.
  bool searched = true;  ///< Whether headers are looked for in it.
};

/// How nvcc is run for one request. All its paths are relative to the scratch folder.
struct NvccCommand {
  /// `request` is normalised, and has its target.
  NvccCommand(const Request& request, const NvccTools& tools);

  static constexpr const char* macros_file = "__macros.h";
  static constexpr const char* headers_list = "headers.d";
  static constexpr const char* linked_list = "linked.d";

  std::vector<std::string> words;
  std::vector<Alias> aliases;
  fs::path unit;    ///< Where the source is to be written.
  fs::path result;  ///< Where the code that was asked for will be.
  fs::path ptx;     ///< Where the PTX that it came from will be.

 private:
  /// Adds a link to `folder`, and returns its path.
  std::string alias(const fs::path& folder, bool searched);
  void add_flags(const Request& request);
};

}  // namespace preheat
