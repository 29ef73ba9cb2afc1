#include "compile/action/services.hpp"

#include <preheat/error.hpp>

#include "compile/worker/launcher.hpp"

namespace preheat {

Tools& CompileServices::tools() {
  const std::scoped_lock lock(tools_mutex_);
  if (!tools_) tools_ = std::make_unique<Tools>(config_, Toolchain::find(config_));
  return *tools_;
}

Tools& CompileServices::tools_for_programs() {
  try {
    return tools();
  } catch (const Error&) {
    const std::scoped_lock lock(tools_mutex_);
    if (!tools_without_nvrtc_)
      tools_without_nvrtc_ = std::make_unique<Tools>(config_, Toolchain::without_nvrtc(config_));
    return *tools_without_nvrtc_;
  }
}

int CompileServices::linker_version(const WaitOptions& wait_options) {
  if (const std::scoped_lock lock(linker_mutex_); linker_version_) return *linker_version_;
  // The lock is not held meanwhile, or a helper that hangs would hold other requests up beyond their own deadlines.
  int version = 0;
  try {
    const fs::path linker = Toolchain::find(config_).cuda.nvjitlink;
    if (!linker.empty()) version = query_linker(find_worker(config_), linker, wait_options).cuda_version;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::timeout || error.kind() == ErrorKind::cancelled) throw;
  }
  const std::scoped_lock lock(linker_mutex_);
  return linker_version_.emplace(version);
}

void CompileServices::trim_workers() {
  const std::scoped_lock lock(tools_mutex_);
  for (Tools* each : {tools_.get(), tools_without_nvrtc_.get()}) {
    if (each != nullptr) each->pool.trim();
  }
}

void CompileServices::stop_workers() {
  const std::scoped_lock lock(tools_mutex_);
  for (Tools* each : {tools_.get(), tools_without_nvrtc_.get()}) {
    if (each != nullptr) each->pool.close();
  }
}

}  // namespace preheat
