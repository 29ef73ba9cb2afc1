// The self-test, which checks that a build of NVRTC behaves as our use of PCH files requires.
#pragma once

#include "compile/nvrtc/pch/entry.hpp"
#include "compile/worker/worker_pool.hpp"

namespace preheat {

/// Makes a small PCH, uses it, and checks three things that NVIDIA does not promise: that making it and using it both
/// give the code and the log of a plain compile, that the worker sees which headers NVRTC reads and misses, and that
/// the PCH's name table holds every macro that was read. For `PchMode::automatic`, unrelated processes make and use the
/// PCH.
///
/// It works in a folder of its own under `scratch`. It throws if it cannot reach a verdict, or once it is `cancelled`.
SelfTestResult run_self_test(WorkerPool& pool, PchMode mode, const fs::path& scratch,
                             const std::atomic<bool>& cancelled);

}  // namespace preheat
