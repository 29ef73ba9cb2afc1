// What an operator holds, and how inputs are bound to it.
#pragma once

#include <fmt/format.h>

#include "cuda/types/dtypes.hpp"
#include "kernels/ops/contract.hpp"
#include "util/fail.hpp"

namespace preheat {

struct Operator::Contents {
  struct Variant {
    Dtype dtype;
    ops::Checked checked;
    Kernel kernel;
  };

  /// Of a spec with its target, and the PTX for each of its dtypes. Makes every check that needs no driver.
  Contents(OperatorSpec spec, ops::Declaration declaration, std::vector<std::string> ptx);

  /// `dtype_of(i)` is that of an input. Throws unless they are as many as `count`, and each is as declared.
  template <class DtypeOf>
  const Variant& variant_for(std::size_t count, DtypeOf dtype_of) const {
    check_count(count, declaration.inputs, "input");
    const Variant* chosen = nullptr;
    for (std::size_t i = 0; i < count; ++i) {
      const std::optional<Dtype>& wanted = declaration.parameters[i].dtype;
      if (!wanted && chosen == nullptr) chosen = find_variant(dtype_of(i));
      if (wanted ? dtype_of(i) != *wanted : chosen == nullptr || dtype_of(i) != chosen->dtype)
        refuse_dtype(i, dtype_of(i), chosen);
    }
    return chosen != nullptr ? *chosen : variants[0];
  }

  void check_count(std::size_t count, const std::vector<std::string>& names, std::string_view what) const;
  [[noreturn]] void refuse_dtype(std::size_t parameter, Dtype given, const Variant* chosen) const;

  OperatorSpec spec;
  ops::Declaration declaration;
  Target target;
  std::vector<Variant> variants;

 private:
  [[nodiscard]] const Variant* find_variant(Dtype dtype) const;
};

const Operator::Contents& contents_of(const Operator& op);

namespace ops {

/// The leading sizes that "..." stands for.
template <class Given>
std::span<const typename Given::Size> batch_of(const Declaration& declaration, std::size_t input, const Given& given) {
  return given.shape(input).first(given.shape(input).size() - declaration.parameters[input].sizes.size());
}

/// Calls `visit` with each size that a tensor's declaration gives it. The inputs' ranks have been checked.
template <class Given, class Visit>
void for_each_size(const Declaration& declaration, const Declared& tensor, const Given& given, Visit visit) {
  if (tensor.has_batch) {
    for (const auto& size : batch_of(declaration, declaration.batch_owner.value_or(0), given)) visit(size);
  }
  for (const Formula& size : tensor.sizes) visit(evaluate(size, given));
}

/// Checks the inputs' ranks, and has `given.agree(input, axis, found, wanted)` check their sizes.
template <class Given>
void check_shapes(const Operator::Contents& op, const Given& given) {
  const Declaration& declaration = op.declaration;
  for (std::size_t i = 0; i < declaration.inputs.size(); ++i) {
    const Declared& input = declaration.parameters[i];
    if (!input.has_shape) continue;
    const std::size_t rank = given.shape(i).size();
    const bool is_free = declaration.batch_owner == i;
    const std::size_t wanted =
        input.sizes.size() +
        (input.has_batch && !is_free ? batch_of(declaration, declaration.batch_owner.value_or(0), given).size() : 0);
    if (is_free ? rank < wanted : rank != wanted)
      reject("'{}' of {} has {} dimensions; expected {}{}", input.name, op.spec.name, rank, wanted,
             is_free ? " or more" : "");
    std::size_t axis = 0;
    for_each_size(declaration, input, given, [&](const auto& size) {
      given.agree(i, axis, given.shape(i)[axis], size);
      ++axis;
    });
  }
}

}  // namespace ops
}  // namespace preheat
