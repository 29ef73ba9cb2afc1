// Another program's call of NVRTC, served under `preheat exec` or `accelerate()`.
#pragma once

#include <functional>
#include <memory>

#include "compile/action/source_action.hpp"
#include "compile/nvrtc/nvrtc_backend.hpp"

namespace preheat {

/// Gives such a call the workers, the PCH files, the caches and the packs, and nothing that would change what NVRTC
/// answers: no default, header, seed or probe of ours, no decoding of text, no route, and no trimming of the code. A
/// source that NVRTC rejects is not an error here, but an answer with a status and a log, which the program will read.
class VerbatimAction final : public SourceAction {
 public:
  /// Calls the NVRTC that the program itself has loaded.
  using InProcessCompile = std::function<Reply(const Task&)>;

  /// `request` comes from `take_nvrtc_options`. If `in_process` is set, it takes the place of a worker. Nobody then
  /// sees which files are read, so the source must be one that reads none.
  VerbatimAction(Request request, ActionContext context, NvrtcBackend& backend, InProcessCompile in_process)
      : SourceAction(std::move(request), std::move(context)), backend_(backend), in_process_(std::move(in_process)) {}

  [[nodiscard]] Fields pack_key() const override;
  [[nodiscard]] PackSearch pack_search(const WaitOptions& wait_options) const override;
  std::optional<Handover> find_tools() override;
  BuildKey build_key(DependencyResults inputs) override;
  std::optional<Handover> prepare(Report& report) override;
  RunOutcome run(DependencyResults inputs, Report& report, const WaitOptions& wait_options) override;

 private:
  [[nodiscard]] Artifact::Contents read_contents(Reply reply, int cuda_version) const;

  NvrtcBackend& backend_;
  InProcessCompile in_process_;
  std::unique_ptr<const TranslationUnit> unit_;
  PchProgress pch_progress_;
};

}  // namespace preheat
