// Arithmetic on sizes that are Python objects: ints, or a framework's symbols, such as `torch.SymInt`.
#pragma once

#include "cuda/types/dtypes.hpp"
#include "frontends/python/binding.hpp"
#include "kernels/ops/size_expr.hpp"

namespace preheat::python {

using SymbolicShape = std::vector<nb::object>;

/// Computes with two ints by itself. If either size is a symbol, it calls the Python function `apply(operator, x, y)`
/// of the framework's adapter, where `operator` is text such as "+" or "cdiv".
class SizeAlgebra {
 public:
  using Size = nb::object;

  explicit SizeAlgebra(nb::handle apply) : apply_(apply) {}

  static Size number(std::int64_t value) { return nb::int_(value); }
  static std::optional<std::int64_t> known(const Size& size) {
    return PyLong_CheckExact(size.ptr()) != 0 ? std::optional(nb::cast<std::int64_t>(size)) : std::nullopt;
  }

  [[nodiscard]] Size apply(ops::SizeExpr::Kind kind, const Size& x, const Size& y) const {
    const auto [left, right] = std::pair(known(x), known(y));
    return left && right ? number(calculate(kind, *left, *right)) : apply_(symbol_of(kind), x, y);
  }

  /// Returns false if two ints differ. If either is a symbol, it has the framework record that they must be equal.
  [[nodiscard]] bool equate(const Size& x, const Size& y) const {
    if (known(x) && known(y)) return known(x) == known(y);
    if (!x.is(y)) apply_("==", x, y);
    return true;
  }

  /// Returns the size that two batch dimensions broadcast to. It does not check that two ints are compatible.
  [[nodiscard]] Size broadcast(const Size& x, const Size& y) const {
    if (known(x) == 1 || (known(x) && known(y) && known(y) != 1)) return y;
    return known(y) == 1 ? x : apply_("broadcast", x, y);
  }

 private:
  nb::handle apply_;
};

/// Returns the dtype of this name, or `opaque` if there is none.
inline Dtype dtype_or_opaque(std::string_view name) { return find_dtype_by_any_name(name).value_or(Dtype::opaque); }

}  // namespace preheat::python
