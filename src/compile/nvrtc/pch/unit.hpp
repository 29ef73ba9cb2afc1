#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <preheat/record.hpp>

#include "compile/nvrtc/pch/preamble.hpp"
#include "compile/worker/worker_group.hpp"
#include "util/timeline.hpp"

namespace preheat {

class Batch;

/// A request on its way through the compiler.
struct Unit {
  /// Finds the preamble and the domain of `request`, which is normalised and has its target.
  void analyse(const Toolchain& toolchain);
  /// A call of the compiler, with the macros of `late` set after the preamble. If it uses a PCH, `precompiled` is what
  /// that was made of.
  [[nodiscard]] Task task(const Toolchain& toolchain, PchAction action, const Names& late,
                          const HeaderSet* precompiled = nullptr) const;
  /// The names of its in-memory headers, sorted.
  [[nodiscard]] std::vector<std::string> header_names() const;
  /// Why a preamble that read and missed `headers`, with the in-memory headers `offered` to it, would now read
  /// something else; empty if it would not.
  [[nodiscard]] std::string find_change(HeaderSet headers, const std::vector<std::string>& offered) const;
  /// What the preamble would have read and missed here, given what it did in the source named `maker`.
  [[nodiscard]] HeaderSet as_own(HeaderSet headers, const std::string& maker) const;

  Request request;
  std::vector<std::string> environment;  ///< The compiler's variables when the request was submitted.
  std::shared_ptr<const Preamble> preamble;
  std::string domain;
  bool alone = false;  ///< Its folder holds no header, so it shares its domain with sources in other such folders.
  std::shared_ptr<Batch> batch;
  bool measure_pointees = true;

  Timeline timeline;
  Record record;
  int cuda_version = 0;

  // What it has learned so far, kept while it waits for another's PCH.
  Names read_macros;
  int early_stops = 0;  ///< Creations that were given up at a header which names a late macro.
  bool wants_pch = false;
  bool made_pch = false;
  std::string awaited;  ///< The variant whose PCH another is making, or the build key that another is compiling.
  std::optional<Clock::time_point> waiting_since;
};

/// Waits until `group` has loaded NVRTC, notes which it is, and refuses a target that it does not know.
const WorkerInfo& greet(WorkerGroup& group, Unit& unit, const WaitOptions& wait_options);

/// Requests that were submitted together.
class Batch {
 public:
  void add(const Unit& unit);
  /// Whether two or more would use the PCH that `unit` would, given the macros that the headers `read`.
  bool shares_pch(const Unit& unit, const Names& read);

 private:
  std::mutex mutex_;
  std::map<std::string, std::vector<std::shared_ptr<const Preamble>>> by_domain_;
  std::map<std::pair<std::string, Names>, std::map<std::string, int>> users_;
};

}  // namespace preheat
