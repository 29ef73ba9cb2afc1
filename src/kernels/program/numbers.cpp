#include "kernels/program/numbers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "cuda/types/dtypes.hpp"

namespace preheat {
namespace {

static_assert(std::endian::native == std::endian::little, "a value's low bytes must come first");
static_assert(std::numeric_limits<long double>::digits >= 64);

/// Reads the argument's bytes as a `T`, padded with zeros if the argument is narrower.
template <class T>
T load(const Argument& argument) {
  T value{};
  std::memcpy(&value, argument.value, std::min<std::size_t>(sizeof value, argument.size));
  return value;
}

/// Encodes the 8-bit and 16-bit formats in software, since the host compiler may have no type for them.
std::optional<std::uint64_t> encode_small_float(double value, NumberFormat format) {
  const int bias = (1 << (format.exponent_bits - 1)) - 1;
  const std::uint64_t infinity = ((std::uint64_t{1} << format.exponent_bits) - 1) << format.mantissa_bits;
  const std::uint64_t sign =
      std::signbit(value) ? std::uint64_t{1} << (format.exponent_bits + format.mantissa_bits) : 0;
  const std::uint64_t all_ones = infinity | ((std::uint64_t{1} << format.mantissa_bits) - 1);
  if (std::isnan(value))
    return format.has_infinity ? infinity | (std::uint64_t{1} << (format.mantissa_bits - 1)) : all_ones;
  if (std::isinf(value)) return format.has_infinity ? std::optional(sign | infinity) : std::nullopt;
  const int exponent = value == 0 ? 1 - bias : std::max(std::ilogb(value), 1 - bias);
  // `mantissa` includes the implicit leading one, which adds 1 to the exponent field; hence the `- 1` below. A carry
  // from rounding moves into the exponent in the same way, and a subnormal has no leading one and so gets exponent 0.
  const auto mantissa =
      static_cast<std::uint64_t>(std::nearbyint(std::ldexp(std::abs(value), format.mantissa_bits - exponent)));
  const std::uint64_t bits = (static_cast<std::uint64_t>(exponent + bias - 1) << format.mantissa_bits) + mantissa;
  return bits < (format.has_infinity ? infinity : all_ones) ? std::optional(sign | bits) : std::nullopt;
}

template <class Float, class Bits>
std::optional<std::uint64_t> encode_float(long double value) {
  const auto rounded = static_cast<Float>(value);
  if (std::isinf(rounded) && !std::isinf(value)) return std::nullopt;
  return std::bit_cast<Bits>(rounded);
}

}  // namespace

std::optional<Number> read_number(const Argument& argument) {
  if (argument.kind == TypeKind::floating_point) {
    if (argument.size == sizeof(float)) return Number{load<float>(argument)};
    if (argument.size == sizeof(double)) return Number{load<double>(argument)};
    if (argument.size == sizeof(long double)) return Number{load<long double>(argument)};
  }
  if (argument.size == 0 || argument.size > 8) return std::nullopt;
  const auto bits = load<std::uint64_t>(argument);
  if (argument.kind == TypeKind::unsigned_integer || argument.kind == TypeKind::boolean) {
    return Number{static_cast<long double>(bits), true};
  }
  if (argument.kind != TypeKind::signed_integer) return std::nullopt;
  const std::uint32_t unused = 64 - (8 * argument.size);
  return Number{static_cast<long double>(static_cast<std::int64_t>(bits << unused) >> unused), true};
}

std::optional<NumberFormat> number_format(Dtype dtype) {
  switch (dtype) {
    case Dtype::boolean:
      return NumberFormat{0, 1};
    case Dtype::float8_e4m3fn:
      return NumberFormat{0, 0, 4, 3, false};
    case Dtype::float8_e5m2:
      return NumberFormat{0, 0, 5, 2};
    case Dtype::float16:
      return NumberFormat{0, 0, 5, 10};
    case Dtype::bfloat16:
      return NumberFormat{0, 0, 8, 7};
    case Dtype::float32:
      return NumberFormat{0, 0, 8, 23};
    case Dtype::float64:
      return NumberFormat{0, 0, 11, 52};
    default:
      break;
  }
  if (numpy_kind_of(dtype) != 'i' && numpy_kind_of(dtype) != 'u') return std::nullopt;
  const long double range = std::ldexp(1.0L, static_cast<int>(8 * size_of(dtype)));
  return numpy_kind_of(dtype) == 'i' ? NumberFormat{-range / 2, (range / 2) - 1} : NumberFormat{0, range - 1};
}

std::optional<NumberFormat> number_format(const Parameter& parameter) {
  const Dtype dtype = dtype_of(parameter.kind, parameter.size, parameter.type);
  std::optional<NumberFormat> format = size_of(dtype) == parameter.size ? number_format(dtype) : std::nullopt;
  // The signedness of an enum is not recorded, so accept both the signed and the unsigned range.
  if (format && parameter.kind == TypeKind::enumeration) format->highest -= format->lowest;
  return parameter.kind == TypeKind::pointer ? std::nullopt : format;
}

std::optional<std::uint64_t> encode(Number number, NumberFormat format) {
  const long double value = number.value;
  if (format.is_integer()) {
    if (value < format.lowest || value > format.highest) return std::nullopt;
    return value < 0 ? static_cast<std::uint64_t>(static_cast<std::int64_t>(value)) : static_cast<std::uint64_t>(value);
  }
  if (format.mantissa_bits == 23) return encode_float<float, std::uint32_t>(value);
  if (format.mantissa_bits == 52) return encode_float<double, std::uint64_t>(value);
  return encode_small_float(static_cast<double>(value), format);
}

}  // namespace preheat
