// The state that all the NVRTC compiles of one `Compiler` share.
#pragma once

#include <memory>
#include <mutex>

#include "compile/action/services.hpp"
#include "compile/nvrtc/pch/context.hpp"
#include "compile/nvrtc/route/route_memory.hpp"

namespace preheat {

/// Holds what NVRTC's actions keep from one request to the next: the PCH files, and the routes of sources that NVRTC
/// did not take as they were. Any thread may use it.
class NvrtcBackend {
 public:
  explicit NvrtcBackend(CompileServices& services) : services_(services), routes_(services.config()) {}

  RouteMemory& routes() { return routes_; }

  /// Finds the toolchain, the first time. Throws if there is no NVRTC.
  PchStore& pch_store() {
    Tools& tools = services_.tools();
    const std::scoped_lock lock(mutex_);
    if (!pch_store_)
      pch_store_ = std::make_unique<PchStore>(services_.config(), tools.toolchain, tools.pool, services_.warnings());
    return *pch_store_;
  }

  PchContext pch_context(PchBatch& batch, Report& report) {
    return {services_.config(), services_.tools().pool, pch_store(), batch, report};
  }

 private:
  CompileServices& services_;
  RouteMemory routes_;
  std::mutex mutex_;
  std::unique_ptr<PchStore> pch_store_;
};

}  // namespace preheat
