#include "kernels/fusion/problem.hpp"

#include <array>

#include "cuda/types/dtypes.hpp"

namespace preheat::fusion {

std::string_view name_of(Access access) {
  constexpr std::array names{"Number", "Scalar", "Row", "Column", "Whole"};
  return names.at(static_cast<std::size_t>(access));
}

Access Tensor::access() const {
  if (number) return Access::number;
  if (row_stride == 0) return column_stride == 0 ? Access::scalar : Access::row;
  return column_stride == 0 ? Access::column : Access::whole;
}

std::int64_t Problem::store_columns(std::size_t index) const {
  return n / values_per_element(form->outputs[index].encoding);
}

std::string Problem::spec() const {
  std::string text = form->text;
  text.append(short_name(a.dtype)).append("@").append(short_name(b.dtype));
  for (const Tensor& load : loads) text.append(" ").append(load.number ? "number" : short_name(load.dtype));
  text += " to";
  for (const Tensor& store : stores) text.append(" ").append(short_name(store.dtype));
  return text;
}

std::string Problem::accesses() const {
  std::string letters;
  for (const Tensor& load : loads) letters += name_of(load.access()).front();
  return letters;
}

std::vector<Problem> kinds_of(const Problem& problem) {
  std::vector<Problem> kinds{problem, problem};
  const auto with_rows_from = [](Problem& kind, std::int64_t rows, bool of_batch) {
    kind.m = rows;
    kind.batch = 1;
    if (kind.a.row_stride == 1) kind.a.column_stride = 1;  // A single row lies along K in either layout.
    for (Tensor& load : kind.loads) load.row_stride = of_batch ? load.batch_stride : 0;
  };
  with_rows_from(kinds[1], 1, false);
  // A batch of single rows that share B is one matrix.
  if (problem.batch > 1 && problem.b.batch_stride == 0)
    with_rows_from(kinds.emplace_back(problem), problem.batch, true);
  return kinds;
}

}  // namespace preheat::fusion
