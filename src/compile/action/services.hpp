// What every back end works with.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "compile/worker/worker_pool.hpp"
#include "cuda/toolchain/toolchain.hpp"
#include "util/config.hpp"
#include "util/warnings.hpp"

namespace preheat {

/// A toolchain, and the worker processes that run it.
struct Tools {
  Tools(const Config& config, Toolchain found) : toolchain(std::move(found)), pool(config, toolchain) {}

  const Toolchain toolchain;
  WorkerPool pool;
};

/// Gives back ends the settings, the toolchain and the workers of one `Compiler`. Nothing is looked for until it is
/// needed, because a program that is served from packs must run on a machine with no compiler. Any thread may use it.
class CompileServices {
 public:
  explicit CompileServices(const Config& config) : config_(config), warnings_(config.on_warning) {}

  [[nodiscard]] const Config& config() const { return config_; }
  Warnings& warnings() { return warnings_; }

  /// Finds the toolchain, the first time. Throws if there is no NVRTC.
  Tools& tools();
  /// Serves work that only runs NVIDIA's programs, such as nvcc. If there is no NVRTC, it gives tools without one.
  Tools& tools_for_programs();
  /// Returns the CUDA release of nvJitLink, or 0 if there is none. Throws if the request times out or is cancelled.
  int linker_version(const WaitOptions& wait_options);

  /// Ends the workers that have long been idle.
  void trim_workers();
  void stop_workers();

 private:
  const Config& config_;
  Warnings warnings_;
  std::mutex tools_mutex_;
  std::unique_ptr<Tools> tools_;
  std::unique_ptr<Tools> tools_without_nvrtc_;
  std::mutex linker_mutex_;
  std::optional<int> linker_version_;
};

}  // namespace preheat
