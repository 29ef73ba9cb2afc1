// A schedule says how a problem is divided into tiles and spread over the GPU. This file also reads and writes the text
// form of `FusionOptions::schedule`.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace preheat::fusion {

struct Extent {
  int m = 1;
  int n = 1;

  friend bool operator==(const Extent&, const Extent&) = default;
};

/// Only `tile` and `ping_pong` are compiled into a kernel. The rest are run-time values, which keeps the kernels few.
struct Schedule {
  Extent tile;       ///< The elements of the result that a block computes at a time.
  Extent cluster{};  ///< The blocks in a thread block cluster.
  int stages = 0;    ///< The depth of the mainloop's pipeline, or 0 if the executor offers no choice.
  /// The height in tiles of a band (see device/fusion/tile_order.cuh), or 0 if the executor offers no choice.
  int group = 0;
  /// Whether the Hopper kernel uses its ping-pong schedule. The tile and the problem decide this, not the user.
  bool ping_pong = false;
};

/// Returns text such as "tile=128x256,cluster=2x1,stages=4,group=8". Stored tunings name their winners by it.
std::string to_string(const Schedule& schedule);

/// The parts of a schedule that the user has fixed.
class ScheduleOverride {
 public:
  /// Throws if `text` is malformed. An empty text fixes nothing.
  explicit ScheduleOverride(std::string_view text);

  /// Returns those of an executor's schedules that can satisfy the user, with the user's stages and group filled in. An
  /// executor offers each schedule with as many stages as fit, so the user can only lower that number.
  [[nodiscard]] std::vector<Schedule> apply_to(std::vector<Schedule> offered) const;
  /// Returns the tuner's candidates: `chosen`, followed by copies of its first few with other groups and fewer stages.
  /// It does not vary what the user has fixed.
  [[nodiscard]] std::vector<Schedule> with_variations(std::vector<Schedule> chosen) const;

 private:
  std::optional<Extent> tile_;
  std::optional<Extent> cluster_;
  std::optional<int> stages_;
  std::optional<int> group_;
};

}  // namespace preheat::fusion
