// Loads NVRTC into a parent worker, and makes its output reproducible.
#pragma once

#include <string>
#include <vector>

#include "compile/worker/nvrtc_calls.hpp"

namespace preheat {

/// The worker's NVRTC. Its builtins library is loaded up front too, so that every forked worker inherits both.
class Nvrtc : public NvrtcCalls {
 public:
  /// Throws if either library cannot be loaded.
  Nvrtc(const std::string& path, const std::string& builtins_dir);

  /// Compiles as `compile` does, but with `task.seed` as the random seed unless the task is verbatim.
  Reply compile_seeded(const Task& task, std::vector<std::string> extra_flags);

 private:
  bool takes_seed_ = true;  ///< Becomes false once this release has rejected -frandom-seed.
};

}  // namespace preheat
