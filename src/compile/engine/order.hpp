#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cache/keys/roots.hpp"
#include "cache/pack/scopes.hpp"
#include "compile/engine/job.hpp"
#include "compile/link/link.hpp"
#include "compile/nvcc/tools.hpp"
#include "compile/nvrtc/pch/unit.hpp"
#include "compile/nvrtc/route/route_memory.hpp"
#include "cuda/toolchain/image_choice.hpp"

namespace preheat {

/// A request on its whole way: its unit, and what the steps around the compiler know of it.
struct Order {
  /// Adds to the record's account of why nothing stored served it.
  void note(const std::string& reason) {
    std::string& reasons = unit.record.cache_reason;
    if (!reason.empty() && reasons.find(reason) == std::string::npos) reasons += (reasons.empty() ? "" : "; ") + reason;
  }

  /// Has it wait for another's compile, and leave the server alone for `pause`.
  std::nullopt_t wait(std::chrono::milliseconds pause) {
    unit.awaited = key;
    waiting_since = waiting_since.value_or(Clock::now());
    ask_remote_at = Clock::now() + pause;
    return std::nullopt;
  }

  Unit unit;
  bool direct = false;  ///< It is made for its effect on the compiler, so it passes all packs, caches and captures by.
  std::function<Reply(const Task&)> compile_here;  ///< If set, it takes the place of a worker.
  std::vector<Scope> scopes;
  WantedImage wanted;

  /// One of the sources of a link, or one of the targets of a fatbin.
  struct Part {
    std::size_t place;  ///< Among the request's inputs or targets.
    std::shared_ptr<Order> order;
    std::shared_ptr<Job::State> job;
  };
  static constexpr std::size_t own_source = -1;
  std::vector<Part> parts;
  std::optional<Link> link;  ///< Once they are done.
  bool is_part = false;      ///< Of a link. Then only the whole request is looked for in packs, and captured.
  std::string manifest;      ///< Of a part that is done.
  std::optional<NvccTools> nvcc;

  Route route;
  RouteEvidence evidence;
  /// Of a request that NVRTC's errors have sent to nvcc: their log, and the note to keep if nvcc does better.
  std::string nvrtc_log;
  std::optional<RouteNote> unproven_note;

  Roots roots;
  std::string key_fields;  ///< Of the build key; empty if the caches are passed by.
  std::string key;
  bool has_entry = false;  ///< One was found under that key, whether or not it served.
  bool stored = false;

  std::optional<Clock::time_point> waiting_since;  ///< For another's compile of it.
  Clock::time_point ask_remote_at;
};

/// A result, with its log in the form that `Roots::abstract_log` gives.
struct Answer {
  Origin origin = Origin::compiler;
  Artifact::Contents contents;
  std::string manifest;
};

}  // namespace preheat
