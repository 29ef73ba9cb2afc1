// The compile of one source by NVRTC, which is the default back end.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "compile/action/source_action.hpp"
#include "compile/nvrtc/nvrtc_backend.hpp"
#include "compile/nvrtc/pch/compile.hpp"

namespace preheat {

/// Compiles a source with NVRTC, from a PCH where it can (pch/compile.hpp).
///
/// Most sources were written for nvcc, so this also finds each one's route (route/route.hpp): what NVRTC must be given
/// beyond the request, or that only nvcc will do. In the latter case it hands the request over, unless that names
/// NVRTC. This can show at three moments: a flag shows it in `find_tools`, the source's text or an earlier compile of
/// it in `prepare`, and NVRTC's errors in `run`.
class NvrtcAction final : public SourceAction {
 public:
  NvrtcAction(Request request, ActionContext context, NvrtcBackend& backend, std::shared_ptr<PchBatch> batch)
      : SourceAction(std::move(request), std::move(context)), backend_(backend), batch_(std::move(batch)) {}

  std::optional<Handover> find_tools() override;
  BuildKey build_key(DependencyResults inputs) override;
  std::optional<Handover> prepare(Report& report) override;
  RunOutcome run(DependencyResults inputs, Report& report, const WaitOptions& wait_options) override;

 private:
  [[nodiscard]] const Toolchain& toolchain() const { return services().tools().toolchain; }
  /// Returns the request with its route's flags added, as NVRTC is to see it. Keys are never made of that, or a result
  /// would depend on what had been compiled before it.
  [[nodiscard]] std::unique_ptr<const TranslationUnit> make_unit() const;
  /// Returns the route that an earlier compile found, if it holds for this request too.
  std::optional<Route> recall_route(Report& report);
  /// Goes on by `route`, which is a handover if that leads to nvcc.
  std::optional<Handover> take_route(Route route);
  /// Changes course after NVRTC has rejected the source. Returns false if the errors are the source's own.
  bool reroute(const Reply& rejection, std::optional<Handover>& handover);
  /// Throws, with NVRTC's `log`, if the request rules nvcc out or there is none. `note` is remembered if nvcc succeeds.
  [[nodiscard]] Handover hand_to_nvcc(std::string reason, const std::string& log = {},
                                      std::optional<RouteNote> note = {}) const;
  Output read_output(Compiled compiled, Report& report, const WaitOptions& wait_options) const;

  NvrtcBackend& backend_;
  std::shared_ptr<PchBatch> batch_;
  Route route_;
  RouteEvidence evidence_;
  bool measure_pointees_ = true;
  std::unique_ptr<const TranslationUnit> unit_;
  PchProgress pch_progress_;
};

}  // namespace preheat
