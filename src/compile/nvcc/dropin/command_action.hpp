// Another program's command of nvcc, as a piece of cacheable work.
//
// Its artifact's code is a list of fields (util/fields.hpp). Packs hold these, so a label never changes its meaning:
//
//   stdout, stderr   what was printed, in order
//   output           the output file
//   dependency       one entry of the dependency file, as `Checkout::abstract` gives it
//   manifest         only in a pack: the headers (cache/keys/manifest.hpp), which are checked before it is served
#pragma once

#include <atomic>

#include "compile/action/action.hpp"
#include "compile/action/services.hpp"
#include "compile/nvcc/dropin/checkout.hpp"
#include "compile/nvcc/dropin/pipeline.hpp"

namespace preheat {

/// Writes the files of a result that was not made here and now, and prints what it printed. Returns its exit status.
int deliver_nvcc_result(const NvccCommandLine& command, const Artifact& artifact);

/// It is for `Engine::run_here`. Any error means that the command must go to nvcc itself, and says why.
class NvccCommandAction final : public Action {
 public:
  /// The steps are killed once `interrupted` is set. `before_running` is called ahead of the first.
  NvccCommandAction(const NvccCommandLine& command, CompileServices& services, std::function<void()> before_running,
                    const std::atomic<int>& interrupted);

  [[nodiscard]] Storage storage() const override;
  [[nodiscard]] Fields pack_key() const override;
  [[nodiscard]] PackSearch pack_search(const WaitOptions& wait_options) const override;
  BuildKey build_key(DependencyResults inputs) override;
  RunOutcome run(DependencyResults inputs, Report& report, const WaitOptions& wait_options) override;
  void finish(Result& result, DependencyResults inputs) override;

 private:
  [[nodiscard]] Fields key() const;
  /// Returns the name under which a pack lists all the results of this command, each with its own headers.
  [[nodiscard]] std::string pack_index() const { return "nvcc " + key().digest(); }
  /// Returns the output, or nothing if the steps have left other files than the command line seemed to ask for.
  [[nodiscard]] std::string read_file_if_written(const Plan& plan) const;
  [[nodiscard]] Manifest manifest_of(const Pipeline& pipeline, PipelineResult& result, std::string_view output) const;

  const NvccCommandLine& command_;
  const Checkout checkout_;
  CompileServices& services_;
  const std::function<void()> before_running_;
  const std::atomic<int>& interrupted_;
  bool is_packable_ = true;  ///< Whether the manifest covers all that the result depends on.
  std::string manifest_;
};

}  // namespace preheat
