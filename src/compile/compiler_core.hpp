// Puts the engine and the back ends together.
#pragma once

#include <memory>
#include <vector>

#include "compile/backends.hpp"
#include "compile/engine/engine.hpp"
#include "util/fork.hpp"

namespace preheat {

/// All of a `Compiler` that has threads, locks or sockets, and so belongs to one process. Only this folder sees it;
/// later layers use `Compiler` or `InternalCompiler`.
///
/// The members are destroyed from the last to the first, so the engine's threads end before anything that they use.
struct CompilerCore {
  explicit CompilerCore(const Config& config);

  /// Fixes the environment and the packs that are in force now, for requests that are about to be submitted.
  static std::shared_ptr<const Submission> begin_submission(std::size_t requests, bool bypass_stores = false);

  std::vector<Job> submit(std::vector<Request> requests);
  /// Compiles for the effect on the compiler, bypassing all packs, caches and captures.
  Artifact compile_bypassing_stores(Request request);
  /// Cancels what is unfinished, sends what is to be uploaded, and ends the workers.
  void stop();
  /// Tells whether this is a forked child's copy, which has none of the threads.
  [[nodiscard]] bool is_inherited() const { return generation != fork_generation(); }

  const std::uint32_t generation = fork_generation();
  CompileServices services;
  Backends backends;
  Stores stores;
  Engine engine;
};

}  // namespace preheat
