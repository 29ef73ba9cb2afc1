#pragma once

#include "compile/nvrtc/pch/entry.hpp"
#include "compile/worker/worker_pool.hpp"

namespace preheat {

/// Tries on this very compiler all that preheat relies on beyond NVIDIA's word. For `PchMode::automatic` the PCH is
/// made and used by unrelated processes. Works in a folder of its own under `scratch`. Throws if it cannot be run,
/// or once it is `cancelled`.
SelfTestResult run_self_test(WorkerPool& pool, PchMode mode, const fs::path& scratch,
                             const std::atomic<bool>& cancelled);

}  // namespace preheat
