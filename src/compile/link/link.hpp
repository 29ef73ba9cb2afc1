// Links compiled device code with nvJitLink, which runs in a worker.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cache/artifact/artifact.hpp"
#include "compile/worker/worker_pool.hpp"
#include "util/fields.hpp"

namespace preheat {

/// One link of inputs that are already compiled. It does what a plain call of nvJitLink does not: it checks the inputs
/// first (inputs.hpp), adds the device runtime when that is called, finds the duplicates that nvJitLink misses
/// (duplicates.hpp), and turns the log into an error that names the inputs at fault (verdict.hpp).
///
/// Its result has no kernels or facts. `complete_link` adds those.
class Link {
 public:
  /// Throws if an input cannot be linked. `kept` lists the symbols that the request names, which must survive the
  /// removal of dead variables. `cuda` supplies the device runtime, and must outlive this object.
  Link(const Request& request, std::vector<LinkInput> inputs, std::vector<std::string> kept, const Installation& cuda);

  /// Returns the cache key's fields for everything that the result depends on, apart from the linker itself.
  [[nodiscard]] Fields key() const;
  /// Links to a cubin, and throws if that fails. With LTO, the result also holds the optimiser's PTX.
  Artifact::Contents run(WorkerPool& pool, const WaitOptions& wait_options) const;

  /// Returns the workers that link. The first call starts them loading nvJitLink, without waiting for that.
  static std::shared_ptr<WorkerGroup> group(WorkerPool& pool) { return pool.group({.role = Role::linker}); }

 private:
  /// Runs LTO on just these inputs and stops at the PTX. The reply's code is empty if that fails.
  Reply link_to_ptx(WorkerPool& pool, const WaitOptions& wait_options, std::vector<LinkInput> inputs) const;
  /// Returns the names of the inputs that refer to `symbol`, joined by "and", or an empty string if none is found. The
  /// linker's own message cannot be used for this, since it can blame the wrong input.
  std::string find_users(WorkerPool& pool, const WaitOptions& wait_options, const std::string& symbol) const;

  /// Throws if LTO-IR and another kind of input define the same function.
  void check_for_duplicates(WorkerPool& pool, const WaitOptions& wait_options) const;
  /// Returns libcudadevrt.a, and throws if the installation lacks it.
  [[nodiscard]] LinkInput device_runtime() const;

  std::string name_;
  std::string arch_;
  const Installation& cuda_;
  bool long_int64_;
  bool lto_ = false;  ///< The link runs with -lto.
  Task task_;
  // The inputs once more, split by whether they hold LTO-IR, and with each archive replaced by its objects.
  std::vector<LinkInput> lto_inputs_;
  std::vector<LinkInput> other_inputs_;
};

/// Turns the result of `Link::run` into what `request` asked for, which may be PTX. Kernels and facts are taken from
/// `own_source`, the compiled source of the request. If that is null, the kernels are looked up by name in the cubin.
Artifact::Contents complete_link(const Request& request, Artifact::Contents linked, const Artifact* own_source);

}  // namespace preheat
