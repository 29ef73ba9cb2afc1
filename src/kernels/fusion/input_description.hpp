// Inputs that are given as text and have no data, so that a fusion can be explained or compiled without a GPU.
#pragma once

#include <preheat/fusion.hpp>

namespace preheat::fusion {

/// Parses the description of a contiguous array, such as "bf16[4096,4096]" or "f32[]", or the word "number".
class InputDescription {
 public:
  /// Throws if `text` is malformed, with a message that calls the input `name`.
  InputDescription(std::string_view name, std::string_view text);

  /// Returns the input. Its shape points into this object, which must outlive it.
  [[nodiscard]] FusionInput input() const;

 private:
  std::optional<ArrayType> type_;  ///< This is empty for a number.
};

}  // namespace preheat::fusion
