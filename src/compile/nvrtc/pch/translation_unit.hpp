// A request in the form that the choice of a PCH needs.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compile/nvrtc/pch/preamble.hpp"
#include "cuda/toolchain/toolchain.hpp"

namespace preheat {

/// One source with all the flags that NVRTC will get, its preamble, and the domain in which its PCH is kept (see
/// domain.hpp). It never changes: a compile with other flags is another unit.
class TranslationUnit {
 public:
  /// `request` is normalised and has its target. `environment` holds the variables that steer NVRTC. See
  /// `probe_expressions` for `measure_pointees`.
  TranslationUnit(std::shared_ptr<const Request> request, CallStyle style, std::vector<std::string> environment,
                  const Toolchain& toolchain, bool measure_pointees = true);

  [[nodiscard]] const Request& request() const { return *request_; }
  [[nodiscard]] const std::vector<std::string>& environment() const { return environment_; }
  [[nodiscard]] const std::shared_ptr<const Preamble>& preamble() const { return preamble_; }
  /// Returns the name of its domain, which is empty if it can have no PCH.
  [[nodiscard]] const std::string& domain() const { return domain_; }

  /// Returns a worker's task, in which the macros of `late` are set after the preamble. If the task uses a PCH,
  /// `precompiled` holds the headers that this was made of.
  [[nodiscard]] Task task(PchAction action, const Names& late, const HeaderSet* precompiled = nullptr) const;

  /// Returns the names of its in-memory headers, sorted.
  [[nodiscard]] std::vector<std::string> header_names() const;
  /// Checks a stored PCH, whose preamble read and missed `headers` when the in-memory headers `offered` were there. It
  /// says why this unit's preamble would read something else, and returns an empty text if it would not.
  [[nodiscard]] std::string find_change(HeaderSet headers, const std::vector<std::string>& offered) const;
  /// Returns what the preamble would have read and missed in this unit, given what it did in the source named `maker`.
  [[nodiscard]] HeaderSet as_own(HeaderSet headers, const std::string& maker) const;

 private:
  /// Digests all that a PCH depends on, except its headers and the macros that can be moved out of it.
  [[nodiscard]] std::string make_domain(const std::string& appended_flags) const;

  std::shared_ptr<const Request> request_;
  CallStyle style_;
  std::vector<std::string> environment_;
  const Toolchain& toolchain_;
  bool measure_pointees_;
  std::shared_ptr<const Preamble> preamble_;
  /// Its folder holds no header, so it shares its domain with the sources in other such folders.
  bool lies_alone_ = false;
  std::string domain_;
};

}  // namespace preheat
