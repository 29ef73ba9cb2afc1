// The compile of one source by nvcc, for sources with host code and for flags that NVRTC lacks.
#pragma once

#include "compile/action/source_action.hpp"
#include "compile/nvcc/build.hpp"

namespace preheat {

/// Runs nvcc in a worker, and gives the same kind of artifact as NVRTC would. It needs no NVRTC.
class NvccAction : public SourceAction {
 public:
  NvccAction(Request request, ActionContext context) : SourceAction(std::move(request), std::move(context)) {}

  std::optional<Handover> find_tools() override;
  BuildKey build_key(DependencyResults inputs) override;
  RunOutcome run(DependencyResults inputs, Report& report, const WaitOptions& wait_options) override;

 protected:
  /// Finds nvcc and its host compiler. Throws, saying which is missing.
  void find_nvcc();

 private:
  /// Compiles, and does so again as relocatable code if the source turns out to launch kernels from the device.
  NvccResult compile(Report& report, const WaitOptions& wait_options) const;

  NvccTools nvcc_;
};

}  // namespace preheat
