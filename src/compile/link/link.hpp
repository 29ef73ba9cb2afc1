#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cache/artifact/artifact.hpp"
#include "compile/worker/worker_pool.hpp"
#include "util/fields.hpp"

namespace preheat {

/// The link of inputs that are all compiled. Its result has no symbols or facts: those come from the sources.
class Link {
 public:
  /// Checks the inputs. `kept` are the variables that the request names. `cuda` gives the device runtime, should
  /// they call it.
  Link(const Request& request, std::vector<LinkInput> inputs, std::vector<std::string> kept, const Installation& cuda);

  /// All that its result depends on, but for the linker.
  [[nodiscard]] Fields key() const;
  /// Always to a cubin; with LTO, the result has the optimiser's PTX too.
  Artifact::Contents run(WorkerPool& pool, const WaitOptions& wait_options) const;

  /// The workers that link. They start to load nvJitLink at the first call.
  static std::shared_ptr<WorkerGroup> group(WorkerPool& pool) { return pool.group({.role = Role::linker}); }

 private:
  /// Links just these inputs, to PTX; the reply has no code if they give none.
  Reply optimise(WorkerPool& pool, const WaitOptions& wait_options, std::vector<LinkInput> inputs) const;
  /// The inputs that refer to `symbol`, which the linker does not tell rightly; empty if none is found.
  std::string find_users(WorkerPool& pool, const WaitOptions& wait_options, const std::string& symbol) const;

  void check_for_duplicates(WorkerPool& pool, const WaitOptions& wait_options) const;
  [[nodiscard]] LinkInput device_runtime() const;

  std::string name_;
  std::string arch_;
  const Installation& cuda_;
  bool long_int64_;
  bool lto_ = false;
  Task task_;
  std::vector<LinkInput> lto_inputs_;
  std::vector<LinkInput> other_inputs_;
};

/// Makes a link's result that of `request`: with the symbols of its own source, which is null if it has none, or else
/// those that the cubin shows; and as PTX if it asks for that.
Artifact::Contents complete_link(const Request& request, Artifact::Contents linked, const Artifact* own_source);

}  // namespace preheat
