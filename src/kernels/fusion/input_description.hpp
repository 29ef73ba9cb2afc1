// Inputs that are only described, for questions that need no GPU.
#pragma once

#include <preheat/fusion.hpp>

namespace preheat::fusion {

/// A contiguous array, as "bf16[4096,4096]" or "f32[]"; or "number".
class InputDescription {
 public:
  /// `name` is for errors.
  InputDescription(std::string_view name, std::string_view text);

  /// It points into this.
  [[nodiscard]] FusionInput input() const;

 private:
  std::optional<ArrayType> type_;
};

}  // namespace preheat::fusion
