// Sizes as functions of the inputs' shapes. One walk serves numbers, and the symbolic sizes of a framework.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace preheat::ops {

struct Formula {
  /// From `add` on, it has two operands.
  enum class Kind : std::uint8_t {
    number,
    dimension,
    elements,
    item_size,
    add,
    subtract,
    multiply,
    floor_divide,
    ceil_divide,
    min,
    max
  };

  Kind kind = Kind::number;
  std::int64_t value = 0;     ///< A number; or an axis, from the end if it is negative.
  std::size_t parameter = 0;  ///< Whose dimension, elements or item's size it is.
  std::vector<Formula> operands{};
};

/// Such as "+" or "cdiv".
std::string_view symbol_of(Formula::Kind kind);
/// Throws on overflow, and for a divisor of 0.
std::int64_t calculate(Formula::Kind kind, std::int64_t x, std::int64_t y);

/// `given` has a `Size` type, `number`, `shape` of an input, `item_size` of a parameter, and `apply`.
template <class Given>
Given::Size evaluate(const Formula& formula, const Given& given) {
  using Kind = Formula::Kind;
  if (formula.kind == Kind::number) return given.number(formula.value);
  if (formula.kind == Kind::item_size) return given.number(given.item_size(formula.parameter));
  if (formula.kind >= Kind::add)
    return given.apply(formula.kind, evaluate(formula.operands[0], given), evaluate(formula.operands[1], given));
  const std::span<const typename Given::Size> shape = given.shape(formula.parameter);
  if (formula.kind == Kind::dimension)
    return shape[static_cast<std::size_t>(formula.value < 0 ? std::ssize(shape) + formula.value : formula.value)];
  if (shape.empty()) return given.number(1);
  typename Given::Size product = shape[0];
  for (const auto& size : shape.subspan(1)) product = given.apply(Kind::multiply, product, size);
  return product;
}

}  // namespace preheat::ops
