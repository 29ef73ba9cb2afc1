// The fixture for tests of the result cache.
#pragma once

#include "support/sandbox.hpp"

namespace preheat {

/// A `Sandbox` with the result cache turned on. Its `include/h.h` gets the macro `VALUE`, at first 11, from a nested
/// header, so that a test can change a dependency that the source does not name.
class CacheSandbox : public Sandbox {
 protected:
  CacheSandbox() {
    settings.cache = true;
    write("include/h.h", "#include <nested.h>\n");
    set_value(11);
  }

  /// Rewrites the nested header so that `VALUE` is `value`.
  void set_value(int value) const { write("include/nested.h", "#define VALUE " + std::to_string(value) + "\n"); }
  /// Compiles with a new `Compiler`, whose in-memory cache is empty, as that of a new process would be.
  Artifact anew(const Request& request) const {
    return Compiler(settings).compile(request);
  }  // NOLINT(modernize-use-nodiscard)
  /// Returns the paths of the cache entries on disk.
  [[nodiscard]] std::vector<fs::path> entries() const {
    std::vector<fs::path> found;
    for (const std::string& shard : list_directory(folder / "cache/results")) {
      for (const std::string& name : list_directory(folder / "cache/results" / shard)) {
        if (shard.size() == 2 && name.size() == 64) found.push_back(folder / "cache/results" / shard / name);
      }
    }
    return found;
  }
};

}  // namespace preheat
