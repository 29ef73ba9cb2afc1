// Chooses the action that serves a user's `Request`. The two that users cannot ask for, `VerbatimAction` and
// `ProducerAction`, are made in internal_compiler.cpp.
#pragma once

#include <memory>

#include "compile/action/services.hpp"
#include "compile/engine/execution.hpp"
#include "compile/gpu_finder.hpp"
#include "compile/nvrtc/nvrtc_backend.hpp"

namespace preheat {

/// Holds what the back ends of one `Compiler` keep between requests, and makes their actions.
class Backends {
 public:
  explicit Backends(CompileServices& services) : services_(services), gpus_(services.config()), nvrtc_(services) {}

  /// Returns the factory for the requests of one submission.
  ActionFactory factory(const std::shared_ptr<const Submission>& submission);

  GpuFinder& gpus() { return gpus_; }
  NvrtcBackend& nvrtc() { return nvrtc_; }

 private:
  std::unique_ptr<Action> make_action(Request request, const std::shared_ptr<const Submission>& submission,
                                      const std::shared_ptr<PchBatch>& batch);

  CompileServices& services_;
  GpuFinder gpus_;
  NvrtcBackend nvrtc_;
};

/// Returns what tells this build of preheat from others in a build key: its release, and a digest of the headers and
/// flags that it adds to a compile.
std::string preheat_build_id();

}  // namespace preheat
