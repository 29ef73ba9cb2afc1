// What the tensor memory accelerator can address, for the executors that use it.
#pragma once

#include "kernels/fusion/problem.hpp"

namespace preheat::fusion {

/// Whether the operand is taken with K contiguous. If not, its rows are, which only 16-bit operands may choose.
bool is_along_k(const Tensor& operand);

/// A tensor as TMA sees it: lines of contiguous elements.
struct Lines {
  /// `along_columns` is whether a line is one of its rows. `axis` names the direction of a line, for messages.
  Lines(const Tensor& of, std::int64_t rows, std::int64_t columns, bool along_columns = true, char axis = 'N');

  /// Empty if TMA can load it.
  [[nodiscard]] std::string objection() const;
  /// Likewise if its lines must also be whole multiples of 16 bytes, as for a store, which goes on to the end of one.
  [[nodiscard]] std::string objection_to_whole() const;

  const Tensor& tensor;
  char axis;
  std::int64_t count;
  std::int64_t length;
  std::int64_t stride;  ///< Between lines.
  std::int64_t step;    ///< Within one.
};

Lines lines_of_a(const Problem& problem);
Lines lines_of_b(const Problem& problem);

}  // namespace preheat::fusion
