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

class Engine;
struct PinnedNvrtc;

/// A request under way. Copies share it; dropping them all does not cancel it.
class Job {
 public:
  class State;
  explicit Job(std::shared_ptr<State> state);

  /// Waits, then returns the result or throws its `Error`. It may be called again.
  [[nodiscard]] Artifact get() const;
  /// Whether the job ended within `patience`.
  [[nodiscard]] bool wait_for(Seconds patience) const;
  [[nodiscard]] bool done() const;
  /// Ends the job with `ErrorKind::cancelled`, unless it has ended, and stops its compile.
  void cancel() const;
  /// Has `notify` called once the job has ended: at once if it has, and otherwise on the thread that ends it. It is for
  /// waking an event loop: it must be quick, and must neither throw nor use the compiler.
  void on_done(std::function<void()> notify) const;

 private:
  std::shared_ptr<State> state_;
};

/// Compiles requests in worker processes. Safe to use from any thread, and in a forked child.
/// Copies share their workers; when the last one goes, unfinished jobs are cancelled.
class Compiler {
 public:
  explicit Compiler(const Settings& settings = {});

  /// The compiler that a `Program` uses unless given another, set up from the environment.
  static const Compiler& shared();

  [[nodiscard]] Artifact compile(Request request) const;
  /// Returns at once. A request's errors, bad input too, come from `Job::get`.
  [[nodiscard]] Job submit(Request request) const;
  /// One job for each request. A preamble that two of them share is precompiled at once.
  [[nodiscard]] std::vector<Job> submit_all(std::vector<Request> requests) const;
  /// Makes sure that the request's preamble has a PCH, and compiles nothing else. Throws if it cannot have one.
  Record precompile(Request request) const;  // NOLINT(modernize-use-nodiscard): wanted for its effect

  /// The SASS of a cubin, or of those in a fatbin, an object or a library. Needs nvdisasm.
  [[nodiscard]] std::string disassemble(std::string_view code) const;

  /// The settings in force, with the environment and the defaults filled in.
  [[nodiscard]] Settings settings() const;
  /// The target of a request that names none: that of the current device, or else of the first.
  [[nodiscard]] std::string default_arch() const;

 private:
  friend Engine& engine_of(const Compiler& compiler);
  friend Compiler compiler_with_nvrtc(const Settings& settings, const PinnedNvrtc& nvrtc);
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace preheat
