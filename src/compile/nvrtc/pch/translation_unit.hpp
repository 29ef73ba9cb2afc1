// A request in the form that the choice of a PCH needs. compile.hpp defines the terms.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compile/nvrtc/pch/preamble.hpp"
#include "cuda/toolchain/toolchain.hpp"

namespace preheat {

/// Holds one source with all the flags that NVRTC will get, its preamble, and the name of its domain. It never changes:
/// a compile with other flags is another unit.
class TranslationUnit {
 public:
  /// `request` is normalised and has its target. `environment` holds the variables that steer NVRTC, as "NAME=value".
  /// See `probe_expressions` for `measure_pointees`.
  TranslationUnit(std::shared_ptr<const Request> request, CallStyle style, std::vector<std::string> environment,
                  const Toolchain& toolchain, bool measure_pointees = true);

  [[nodiscard]] const Request& request() const { return *request_; }
  [[nodiscard]] const std::vector<std::string>& environment() const { return environment_; }
  [[nodiscard]] const std::shared_ptr<const Preamble>& preamble() const { return preamble_; }
  /// Returns the name of the unit's domain, which is empty if the unit can have no PCH.
  [[nodiscard]] const std::string& domain() const { return domain_; }

  /// Returns a worker's task for this unit, in which the macros of `late` are defined after the preamble. If the task
  /// uses a PCH, `precompiled` holds the headers that went into it.
  [[nodiscard]] Task task(PchAction action, const MacroSet& late, const HeaderSet* precompiled = nullptr) const;

  /// Returns the names of the request's in-memory headers, sorted.
  [[nodiscard]] std::vector<std::string> in_memory_header_names() const;
  /// Checks an entry's `headers` and `in_memory_names` against this unit. Returns why this unit's preamble would read
  /// anything different, or an empty string if it would not.
  [[nodiscard]] std::string find_change(HeaderSet headers, const std::vector<std::string>& in_memory_names) const;
  /// Returns an entry's `headers` as this unit's own compile would have reported them. They differ only if the unit is
  /// alone in its folder: the paths that were tried in vain beside the source `creator_name` then move to this unit's
  /// folder.
  [[nodiscard]] HeaderSet rebase_absent_paths(HeaderSet headers, const std::string& creator_name) const;

 private:
  /// Returns a digest of all that a PCH depends on, except the contents of its headers and the movable macros.
  [[nodiscard]] std::string make_domain(const std::string& appended_flags) const;

  std::shared_ptr<const Request> request_;
  CallStyle style_;
  std::vector<std::string> environment_;
  const Toolchain& toolchain_;
  bool measure_pointees_;
  std::shared_ptr<const Preamble> preamble_;
  /// True if the preamble looks for headers beside the source, but the source's folder holds nothing else. The folder's
  /// name then does not matter, and the unit shares its domain with the sources in other such folders.
  bool alone_in_folder_ = false;
  std::string domain_;
};

}  // namespace preheat
