#pragma once

#include <string>
#include <vector>

#include "compile/worker/nvrtc_calls.hpp"

namespace preheat {

/// NVRTC, as a worker loads and seeds it.
class Nvrtc : public NvrtcCalls {
 public:
  Nvrtc(const std::string& path, const std::string& builtins_dir);

  /// `compile`, with the task's seed unless it is verbatim.
  Reply compile_seeded(const Task& task, std::vector<std::string> extra_flags);

 private:
  bool takes_seed_ = true;
};

}  // namespace preheat
