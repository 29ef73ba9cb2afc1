// Whether an array can stand for a pointer.
#pragma once

#include <optional>
#include <string>

#include <preheat/argument.hpp>
#include <preheat/array.hpp>

namespace preheat {

/// What one parameter asks of an array, worked out once.
class ArrayRule {
 public:
  explicit ArrayRule(const Parameter& parameter);

  /// Nothing if the array will do; otherwise what it is, to follow "was given".
  [[nodiscard]] std::optional<std::string> objection(const ArrayView& array) const;
  /// That an array's address must have.
  [[nodiscard]] std::uint32_t alignment() const { return alignment_; }

 private:
  [[nodiscard]] bool takes(const ArrayView& array) const;

  Dtype dtype_;
  Dtype also_;  ///< The other sign, or the complex numbers of a pair.
  std::uint32_t pointee_size_;
  std::uint32_t alignment_ = 1;
  bool takes_arrays_;
  bool writes_;
};

/// In bytes.
std::uint32_t item_size(const ArrayView& array);
/// Throws unless its strides go with its shape, and its elements have a size.
void check_layout(const ArrayView& array);

/// Asks the driver. The device is empty for memory that all devices reach; the result is, for plain host memory.
struct Residence {
  std::optional<int> device;
};
std::optional<Residence> residence_of(const void* address);

}  // namespace preheat
