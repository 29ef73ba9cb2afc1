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

/// How a problem is laid over the GPU. Only the tile is compiled in.
struct Schedule {
  Extent tile;
  Extent cluster{};
  int stages = 0;  ///< 0 where there is no choice.
  /// The order of the tiles: down a band of this many rows of them, and then along. 0 where there is no choice.
  int group = 0;
  bool pingpong = false;  ///< Two warpgroups take turns at whole tiles, so that one's epilogue hides behind the other.
};

/// Such as "tile=128x256,cluster=2x1,stages=4,group=8".
std::string to_string(const Schedule& schedule);

/// Those parts of a schedule that the user has chosen.
class ScheduleChoice {
 public:
  explicit ScheduleChoice(std::string_view text);

  /// Those of `offered` that agree with it, with its stages and group.
  [[nodiscard]] std::vector<Schedule> among(std::vector<Schedule> offered) const;
  /// For the tuner: those, and the first few with other stages and groups, unless it has chosen those.
  [[nodiscard]] std::vector<Schedule> with_variations(std::vector<Schedule> chosen) const;

 private:
  std::optional<Extent> tile_;
  std::optional<Extent> cluster_;
  std::optional<int> stages_;
  std::optional<int> group_;
};

}  // namespace preheat::fusion
