// Converting a number to a kernel parameter's type.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <preheat/argument.hpp>

namespace preheat {

struct Number {
  long double value = 0;  ///< It holds every 64-bit integer exactly.
  bool is_integer = false;
};

/// An integer's range, or a binary floating-point format.
struct NumberFormat {
  long double lowest = 0;
  long double highest = 0;
  int exponent_bits = 0;
  int mantissa_bits = 0;
  bool has_infinity = true;  ///< If not, the last exponent holds numbers too, and only all ones is NaN.

  [[nodiscard]] bool is_integer() const { return exponent_bits == 0; }
};

/// Nothing if the argument is not a number.
std::optional<Number> read_number(const Argument& argument);
/// Nothing if the type is not one of real numbers, or is one that only bits can spell.
std::optional<NumberFormat> number_format(Dtype dtype);
std::optional<NumberFormat> number_format(const Parameter& parameter);
/// The value's bits, rounded to nearest; nothing if it is out of range.
std::optional<std::uint64_t> encode(Number number, NumberFormat format);

}  // namespace preheat
