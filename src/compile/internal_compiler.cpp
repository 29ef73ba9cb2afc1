#include "compile/internal_compiler.hpp"

#include "compile/compiler_core.hpp"
#include "compile/nvcc/dropin/command_action.hpp"
#include "compile/nvrtc/verbatim_action.hpp"
#include "compile/producer/producer_action.hpp"

namespace preheat {

GpuInfo InternalCompiler::gpu() const { return core().backends.gpus().find(); }

int InternalCompiler::cuda_version() const { return core().services.tools().toolchain.cuda.version(); }

TuningStore& InternalCompiler::tunings() const { return core().stores.tunings; }

const Config& InternalCompiler::config() const { return core().services.config(); }

Explanation InternalCompiler::explain(Request request) const {
  const auto submission = CompilerCore::begin_submission(1);
  return core().engine.explain(std::move(request), submission, core().backends.factory(submission));
}

PackMode InternalCompiler::pack_mode_in_force() const {
  const PackSet packs = core().stores.packs.in_force(current_scopes());
  return packs.is_required() ? PackMode::required : packs.empty() ? PackMode::off : PackMode::automatic;
}

bool InternalCompiler::is_packed(Request request) const {
  const auto submission = CompilerCore::begin_submission(1);
  const auto action = core().backends.factory(submission)(std::move(request));
  const PackSearch search = action->pack_search({core().stores.config.timeout});
  return core().stores.packs.in_force(submission->scopes).find(search).has_value();
}

void InternalCompiler::check_compiles(Request request) const { core().compile_bypassing_stores(std::move(request)); }

Job InternalCompiler::submit_verbatim(Request request, const std::function<Reply(const Task&)>& in_process) const {
  CompilerCore& own = core();
  const auto submission = CompilerCore::begin_submission(1);
  const ActionFactory make_action = [&](Request call) {
    // Only code from the very release that the program called will do.
    const WantedImage image{.target = Target::parse(call.options.arch),
                            .emit = call.emit,
                            .client_version = own.services.config().pinned.release};
    return std::make_unique<VerbatimAction>(std::move(call), ActionContext{own.services, submission, image},
                                            own.backends.nvrtc(), in_process);
  };
  if (in_process) return own.engine.run_here(std::move(request), submission, make_action);
  std::vector<Request> one;
  one.push_back(std::move(request));  // An initializer list would copy it.
  return own.engine.submit(std::move(one), submission, make_action).front();
}

std::string InternalCompiler::produce_ptx(const std::string& name, const std::string& arch, const Fields& key,
                                          const std::function<std::string()>& produce) const {
  std::exception_ptr thrown;
  const Job job = core().engine.run_here(
      {.name = name, .options = {.arch = Target::parse(arch).real()}}, CompilerCore::begin_submission(1),
      [&](Request request) { return std::make_unique<ProducerAction>(std::move(request), key, produce, thrown); });
  if (thrown) std::rethrow_exception(thrown);
  return job.get().code();
}

Artifact InternalCompiler::run_nvcc_command(const NvccCommandLine& command, const std::function<void()>& before_running,
                                            const std::atomic<int>& interrupted) const {
  const ActionFactory make_action = [&](const Request& /*label*/) {
    return std::make_unique<NvccCommandAction>(command, core().services, before_running, interrupted);
  };
  return core()
      .engine.run_here({.name = command.sources.front()}, CompilerCore::begin_submission(1), make_action)
      .get();
}

}  // namespace preheat
