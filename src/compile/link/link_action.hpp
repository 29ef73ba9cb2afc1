// The link of several inputs by nvJitLink, with or without link-time optimisation.
#pragma once

#include <optional>
#include <vector>

#include "compile/action/source_action.hpp"
#include "compile/link/link.hpp"

namespace preheat {

/// Links a request's source and inputs. Each source among them is a dependency, so they compile side by side and are
/// cached one by one. The link's own build key is made of the code that they gave, and not of their text, so it needs
/// no manifest, and an edit that changes no code needs no new link. A pack holds only the whole.
class LinkAction final : public SourceAction {
 public:
  LinkAction(Request request, ActionContext context);

  [[nodiscard]] Fields pack_key() const override;
  std::optional<Handover> find_tools() override;
  [[nodiscard]] std::vector<Request> dependencies() const override;
  BuildKey build_key(DependencyResults inputs) override;
  std::optional<Handover> prepare(Report& report) override;
  RunOutcome run(DependencyResults inputs, Report& report, const WaitOptions& wait_options) override;
  /// Adds what only the sources' compiles know: the kernels, the facts, the warnings and the headers.
  void finish(Result& result, DependencyResults inputs) override;

 private:
  /// Returns the link of the request's inputs with each source's code in its place. The first call checks them.
  const Link& link(DependencyResults inputs);

  /// The input that each dependency compiles. Null stands for the request's own source, which comes first.
  std::vector<const Input*> sources_;
  std::optional<Link> link_;
  bool has_nvcc_code_ = false;
};

}  // namespace preheat
