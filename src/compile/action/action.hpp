// The interface between the engine and each kind of cacheable work.
// A new back end is a folder under compile/ with a subclass of `SourceAction` (compile/nvcc/nvcc_action.hpp is the
// smallest), and one case in `make_action` (compile/backends.cpp). That gives it packs, caches, single flight, records,
// traces and `explain`. For users to choose it, it also needs a name: an enumerator of `Backend`, its spelling in
// cuda/toolchain/enum_names.cpp, and a mention in the help of --backend and in the Python package's type hints. Keys
// take that name up by themselves. Which flags each compiler takes is in cuda/toolchain/option_table.cpp.
//
// A result has three forms on its way to the user. `run` gives an `Output`, with the files that it read. The engine
// makes that a `Result`, which is what caches hold. The user gets an `Artifact`, which adds the `Record` of how it
// came.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <preheat/artifact.hpp>
#include <preheat/request.hpp>

#include "cache/keys/keys.hpp"
#include "cache/pack_lookup.hpp"
#include "cache/result_cache.hpp"
#include "compile/action/wait.hpp"
#include "compile/worker/wait_options.hpp"
#include "util/timeline.hpp"

namespace preheat {

class Action;

/// What the requests of one call of `Compiler::submit_all` have in common. It is fixed when they are submitted, so that
/// what the caller does afterwards cannot change their results.
struct Submission {
  std::vector<std::string> environment;  ///< The variables that steer NVRTC, as NAME=VALUE.
  std::vector<Scope> scopes;             ///< The packs and captures that code had put in force.
  /// The requests are made for their effect on the compiler, as by `precompile` or `doctor`, so they bypass all packs,
  /// caches and captures.
  bool bypass_stores = false;
  /// There is just one request, so the caller's own thread looks in the cache. A batch leaves that to the engine's
  /// threads, which check their headers side by side.
  bool is_single = true;
};

/// What the user is told of a request besides its result, even if it fails. Actions only write to it.
struct Report {
  Record record;
  Timeline timeline;
};

/// The result of one of an action's dependencies.
struct DependencyResult {
  Artifact artifact;
  std::string manifest;
};
/// The results of all of an action's dependencies, in the order of `Action::dependencies`.
using DependencyResults = std::span<const DependencyResult>;

/// What the caches know an action by.
struct BuildKey {
  /// Gives all that can change the output, except the headers. The engine adds preheat's own version and the
  /// environment. This hashes all the sources, so it is not called if the cache is off.
  std::function<Fields()> fields;
  /// What the output must hold. A stored one that does not is taken for damaged.
  Emit emit = Emit::cubin;
  std::vector<std::string> kernels{};
  std::string uncacheable_reason{};  ///< If this is not empty, the caches are bypassed.
};

/// What a run made.
struct Output {
  Artifact::Contents contents;
  std::optional<FileAccesses> accesses{};  ///< The files that it read and missed. It is unset if none can be read.
  std::string uncacheable_reason{};        ///< Why it must not be reused, such as a file that the compiler wrote.
  Origin origin = Origin::compiler;        ///< An action that compiles nothing may pass on that of a dependency.
  std::optional<Manifest> manifest{};      ///< It takes the place of `accesses` if the action knows its ties itself.
};

/// Hands a request over to another action, as when a source turns out to need nvcc. The engine then starts again at the
/// caches, under that action's keys. The new action must have no dependencies, and packs are not searched again, so the
/// first action's `pack_search` should cover its key.
struct Handover {
  std::unique_ptr<Action> action;
  std::string reason;  ///< It becomes `Record::backend_reason`.
};

/// The three ways in which a run can end, other than by throwing an `Error`.
using RunOutcome = std::variant<Output, Wait, Handover>;

/// One piece of cacheable work: an NVRTC compile, an nvcc compile, a link, and so on. It says what it is known by and
/// what it depends on, and it runs. It never looks up, deduplicates or stores its own result. The engine does that for
/// all alike (compile/engine/execution.cpp), and never asks which kind of action it has.
///
/// The engine calls `pack_search`, `find_tools`, `dependencies`, then `build_key` and `prepare` in either order, then
/// `run` and `finish`, and last `pack_key` if a pack is being captured. It calls them from one thread at a time, and
/// skips what a hit makes needless, so each should do no work that only a later one needs.
/// Any of them may throw an `Error`,
/// which fails the request.
class Action {
 public:
  /// Which stores an action's results belong in.
  enum class Storage : std::uint8_t {
    everywhere,
    this_machine,  ///< The memory and disk caches only.
    /// The action only wraps its dependencies' results, which takes no time. Those are stored one by one instead, and
    /// it runs on the caller's thread if they are all there.
    nowhere,
  };

  Action(const Action&) = delete;
  Action& operator=(const Action&) = delete;
  virtual ~Action() = default;

  /// Returns the request, which is normalised, has its target, and never changes.
  [[nodiscard]] const Request& request() const { return *request_; }
  /// Returns the folders that its headers and its log's paths are stored relative to.
  [[nodiscard]] const Roots& roots() const { return roots_; }
  [[nodiscard]] virtual Storage storage() const { return Storage::everywhere; }

  /// Returns the key under which a capture puts the result into a pack.
  [[nodiscard]] virtual Fields pack_key() const { return request_key(request()); }
  /// Says what would serve from a pack. It must work on a machine that has no compiler.
  [[nodiscard]] virtual PackSearch pack_search(const WaitOptions& /*wait_options*/) const {
    return {{{[this] { return pack_key(); }}}, {}};
  }

  /// Finds the compiler, once the packs have missed.
  virtual std::optional<Handover> find_tools() { return std::nullopt; }
  /// Returns the requests whose results it needs. Each goes the whole way as an action of its own, side by side.
  [[nodiscard]] virtual std::vector<Request> dependencies() const { return {}; }
  /// Says what the caches know the result by. An action that is stored nowhere is never asked.
  virtual BuildKey build_key(DependencyResults /*inputs*/) {
    return {.fields = {}, .uncacheable_reason = "it has no build key"};
  }

  /// Gets ready to run. Except after a handover from `run`, it is called on the caller's thread, before any request of
  /// the batch runs, and perhaps before the dependencies are done.
  virtual std::optional<Handover> prepare(Report& /*report*/) { return std::nullopt; }
  /// Does the work. After returning a `Wait` it is called again, unless a cache has the result by then.
  virtual RunOutcome run(DependencyResults inputs, Report& report, const WaitOptions& wait_options) = 0;
  /// Completes a result, whether that came from `run` or from a cache. What it adds is not cached.
  virtual void finish(Result& /*result*/, DependencyResults /*inputs*/) {}

 protected:
  explicit Action(Request request) : request_(std::make_shared<Request>(std::move(request))), roots_(*request_, {}) {}

  /// Shares the request without copying it, since its in-memory headers may take a hundred megabytes.
  [[nodiscard]] const std::shared_ptr<const Request>& shared_request() const { return request_; }
  /// Adds the toolchain's header folders to the roots. `find_tools` calls this.
  void add_toolchain_roots(std::span<const HeaderFolder> folders) { roots_ = Roots(*request_, folders); }

 private:
  std::shared_ptr<const Request> request_;
  Roots roots_;
};

}  // namespace preheat
