// The nvcc compile of a source that NVRTC has handed over.
#pragma once

#include <optional>
#include <string>

#include "compile/nvcc/nvcc_action.hpp"
#include "compile/nvrtc/route/route_memory.hpp"

namespace preheat {

/// Compiles and is keyed exactly as if the user had asked for nvcc, so a request that names NVRTC never gets its code.
/// It adds two things to `NvccAction`: an error says why nvcc was chosen, and after a success the route is remembered.
class NvccFallback final : public NvccAction {
 public:
  /// Why the source left NVRTC.
  struct Cause {
    std::string reason;
    std::string nvrtc_log;  ///< Empty unless NVRTC was tried.
    /// It is remembered only once nvcc has done better. Otherwise a typo would send later requests to nvcc too.
    std::optional<RouteNote> unproven_note;
  };

  /// Throws if there is no nvcc, or no host compiler.
  NvccFallback(Request request, ActionContext context, Cause cause, RouteMemory& routes);

  /// The constructor has found the tools, and NVRTC's action has warned of the flags.
  std::optional<Handover> find_tools() override { return std::nullopt; }
  RunOutcome run(DependencyResults inputs, Report& report, const WaitOptions& wait_options) override;
  void finish(Result& result, DependencyResults inputs) override;

 private:
  Cause cause_;
  RouteMemory& routes_;
};

}  // namespace preheat
