// GPU architectures to compile for, and the many ways in which users spell them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace preheat {

/// A GPU architecture to compile for.
struct Target {
  int capability = 0;  ///< This is 10 * major + minor.
  std::string suffix;  ///< This is "a" for architecture-specific code, "f" for family-specific code, or empty.

  /// Accepts spellings such as "sm_90a", "compute_90a", "90a" and "9.0a", and throws for anything else.
  static Target parse(std::string_view text);

  /// Returns the name of the real architecture, such as "sm_90a".
  [[nodiscard]] std::string real() const { return "sm_" + std::to_string(capability) + suffix; }
  [[nodiscard]] std::string virtual_name() const { return "compute_" + std::to_string(capability) + suffix; }
  /// Returns the most shared memory that a block can opt in to on this architecture.
  [[nodiscard]] std::size_t max_shared_bytes() const;

  friend bool operator==(const Target&, const Target&) = default;
};

/// One item of a list of targets, which asks for either the cubin or the PTX of a target.
struct ListedTarget {
  Target target;  ///< Its capability is 0 for "native", which stands for this machine's GPU.
  bool ptx = false;

  [[nodiscard]] bool is_native() const { return target.capability == 0; }
  /// Returns a name such as "sm_90", "compute_90" or "native".
  [[nodiscard]] std::string name() const;

  friend bool operator==(const ListedTarget&, const ListedTarget&) = default;
};

/// Parses a list of targets, separated by commas, semicolons or spaces. An item is "native" or anything that
/// `Target::parse` accepts. "compute_90" means PTX, and "9.0+PTX" means both the cubin and the PTX, as in PyTorch.
std::vector<ListedTarget> parse_targets(std::string_view text);
/// Joins the targets' names with commas, and leaves out repeats.
std::string format_targets(const std::vector<ListedTarget>& targets);
/// Parses a list where only one target is possible, and throws if it names several. Returns nothing if the list is
/// empty or "native".
std::optional<Target> named_target(std::string_view text);
/// Returns the real name of `named_target(text)`, or an empty string if there is none.
std::string single_target(std::string_view text);

/// Formats a version such as 13000 as "13.0".
std::string format_cuda_version(int version);

}  // namespace preheat
