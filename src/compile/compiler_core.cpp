#include "compile/compiler_core.hpp"

#include "compile/housekeeping.hpp"
#include "compile/worker/launcher.hpp"

namespace preheat {

CompilerCore::CompilerCore(const Config& config)
    : services(config),
      backends(services),
      stores(config, services.warnings(),
             config.cache && !config.cache_dir.empty() ? open_disk_store(config.cache_dir, config.cache_size) : nullptr,
             preheat_build_id()),
      engine(stores, [this] { services.trim_workers(); }) {}

std::shared_ptr<const Submission> CompilerCore::begin_submission(std::size_t requests, bool bypass_stores) {
  return std::make_shared<Submission>(
      Submission{compiler_environment(), current_scopes(), bypass_stores, requests == 1});
}

std::vector<Job> CompilerCore::submit(std::vector<Request> requests) {
  const auto submission = begin_submission(requests.size());
  return engine.submit(std::move(requests), submission, backends.factory(submission));
}

Artifact CompilerCore::compile_bypassing_stores(Request request) {
  const auto submission = begin_submission(1, true);
  return engine.submit({std::move(request)}, submission, backends.factory(submission)).front().get();
}

void CompilerCore::stop() {
  engine.stop();
  services.stop_workers();
}

}  // namespace preheat
