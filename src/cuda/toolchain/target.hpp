#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace preheat {

/// A GPU architecture to compile for.
struct Target {
  int capability = 0;  ///< 10 * major + minor
  std::string suffix;  ///< "a" for this very architecture, "f" for its family, or none.

  /// Takes "sm_90a", "compute_90a", "90a" and "9.0a".
  static Target parse(std::string_view text);

  [[nodiscard]] std::string real() const { return "sm_" + std::to_string(capability) + suffix; }
  [[nodiscard]] std::string virtual_name() const { return "compute_" + std::to_string(capability) + suffix; }
  /// All the shared memory that a block may ask for.
  [[nodiscard]] std::size_t most_shared_bytes() const;

  friend bool operator==(const Target&, const Target&) = default;
};

/// An item of a list of targets: the cubin for a target, or its PTX.
struct ListedTarget {
  Target target;  ///< Its capability is 0 for "native", the GPU at hand.
  bool ptx = false;

  [[nodiscard]] bool is_native() const { return target.capability == 0; }
  /// Such as "sm_90", "compute_90" or "native".
  [[nodiscard]] std::string name() const;

  friend bool operator==(const ListedTarget&, const ListedTarget&) = default;
};

/// Takes what `Target::parse` does, and "native", with commas, semicolons or spaces between. "compute_90" means PTX,
/// and "9.0+PTX" means both the cubin and the PTX.
std::vector<ListedTarget> parse_targets(std::string_view text);
/// Names each once, with commas between.
std::string format_targets(const std::vector<ListedTarget>& targets);
/// For what can have only one target: that one, or nothing for the GPU at hand.
std::optional<Target> named_target(std::string_view text);
/// Likewise, its real name or an empty one.
std::string single_target(std::string_view text);

/// 13000 as "13.0".
std::string format_cuda_version(int version);

}  // namespace preheat
