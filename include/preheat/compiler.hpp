// Compiling requests, one at a time or in parallel batches.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <preheat/artifact.hpp>
#include <preheat/request.hpp>
#include <preheat/settings.hpp>

namespace preheat {

/// A handle to a submitted request, much like a `std::shared_future<Artifact>`. Copies refer to the same job, and
/// destroying them all does not cancel it.
class Job {
 public:
  class State;
  /// This constructor is for the library's own use. Get a job from `Compiler::submit`.
  explicit Job(std::shared_ptr<State> state);

  /// Waits for the job to end, and returns its result or throws its `Error`. It may be called any number of times.
  [[nodiscard]] Artifact get() const;
  /// Waits for at most `patience`, and returns whether the job has ended.
  [[nodiscard]] bool wait_for(Seconds patience) const;
  /// Returns whether the job has ended, in success or failure, without waiting.
  [[nodiscard]] bool done() const;
  /// Stops the job's compile, and ends the job with `ErrorKind::cancelled`. It does nothing if the job has ended.
  void cancel() const;
  /// Arranges for `notify` to be called when the job ends, on the thread that ends it, or at once if it has already
  /// ended. This is meant for waking an event loop: `notify` must be quick, and must neither throw nor use the
  /// compiler.
  void on_done(std::function<void()> notify) const;

 private:
  std::shared_ptr<State> state_;
};

/// Serves requests from packs and caches, and compiles the rest in worker processes. Every function is safe to call
/// from any thread, and in a forked child.
///
/// Copies share their workers. Keep one alive while jobs run: destroying the last copy cancels those that are
/// unfinished.
class Compiler {
 public:
  /// Creates a compiler. Fields of `settings` that are empty are read from the environment now. No worker starts until
  /// one is needed.
  explicit Compiler(const Settings& settings = {});

  /// Returns the process's default compiler, which is set up from the environment on first use. `Program`, `Bundle`,
  /// `Tuner` and the rest use it unless they are given another.
  static const Compiler& shared();

  /// Submits a request and waits for its result. Throws an `Error` if it fails.
  [[nodiscard]] Artifact compile(Request request) const;
  /// Submits a request without waiting for it. All errors, including those of an invalid request, are thrown by
  /// `Job::get`.
  [[nodiscard]] Job submit(Request request) const;
  /// Submits a batch, and returns one job for each request, in order. A request that fails does not affect the others.
  /// Prefer this to calling `submit` in a loop: a preamble that two of the requests share is precompiled straight away.
  [[nodiscard]] std::vector<Job> submit_all(std::vector<Request> requests) const;
  /// Makes sure that the request's preamble (the start of its source, with the includes) has a precompiled header, and
  /// compiles nothing else. The record says whether one was created or found. Throws an `Error`, with the reason, if
  /// the preamble cannot be precompiled.
  Record precompile(Request request) const;  // NOLINT(modernize-use-nodiscard): wanted for its effect

  /// Returns the SASS of a cubin, or of each cubin in a fatbin, an object file or a library. This needs nvdisasm.
  [[nodiscard]] std::string disassemble(std::string_view code) const;

  /// Returns the settings in force, with the values from the environment and the defaults filled in.
  [[nodiscard]] Settings settings() const;
  /// Returns the target of a request that names none, such as "sm_90": that of the current device, or else of the
  /// first. Throws an `Error` if there is no GPU.
  [[nodiscard]] std::string default_arch() const;

 private:
  friend class InternalCompiler;
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace preheat
