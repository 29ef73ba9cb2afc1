// Converts a number to the type of a kernel's parameter, so that a caller can pass `2.0` for a `float` or a `__half`.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <preheat/argument.hpp>

namespace preheat {

/// A scalar argument, independent of the type that it was passed as.
struct Number {
  long double value = 0;  ///< A `long double` holds every 64-bit integer and every `double` exactly.
  bool is_integer = false;
};

/// A type that numbers can be converted to. An integer type sets `lowest` and `highest`; a binary floating-point type
/// sets the other fields.
struct NumberFormat {
  long double lowest = 0;
  long double highest = 0;
  int exponent_bits = 0;
  int mantissa_bits = 0;
  /// False for FP8 E4M3, in which the largest exponent holds ordinary numbers and only the all-ones pattern is NaN.
  bool has_infinity = true;

  [[nodiscard]] bool is_integer() const { return exponent_bits == 0; }
};

/// Returns the argument's value, or nothing if it is not a `bool`, an integer or a floating-point number.
std::optional<Number> read_number(const Argument& argument);
/// Returns the format of a dtype. Returns nothing for structs, complex numbers, E8M0 and packed FP4.
std::optional<NumberFormat> number_format(Dtype dtype);
/// Returns the format of a parameter's type, or nothing if a number cannot be converted to it.
std::optional<NumberFormat> number_format(const Parameter& parameter);
/// Returns the number's bits in `format`, rounded to nearest, or nothing if it is out of range. The value is in the low
/// bytes of the result.
std::optional<std::uint64_t> encode(Number number, NumberFormat format);

}  // namespace preheat
