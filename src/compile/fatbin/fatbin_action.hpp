// A fatbin: the code of one request for several targets, in one file.
#pragma once

#include "compile/action/action.hpp"

namespace preheat {

/// Makes each target a dependency, so that they compile side by side and are cached and packed one by one. The fatbin
/// itself is only a wrapper around their code, so it is stored nowhere.
class FatbinAction final : public Action {
 public:
  /// `Options::arch` lists the targets, none of which is "native".
  explicit FatbinAction(Request request) : Action(std::move(request)) {}

  [[nodiscard]] Storage storage() const override { return Storage::nowhere; }
  [[nodiscard]] Fields pack_key() const override;
  [[nodiscard]] std::vector<Request> dependencies() const override;
  RunOutcome run(DependencyResults inputs, Report& report, const WaitOptions& wait_options) override;
};

}  // namespace preheat
