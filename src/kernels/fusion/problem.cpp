#include "kernels/fusion/problem.hpp"

#include <array>

#include "cuda/types/dtypes.hpp"

namespace preheat::fusion {

std::string_view visitor_name(Broadcast broadcast) {
  constexpr std::array names{"Number", "ScalarBroadcast", "RowBroadcast", "ColumnBroadcast", "AuxTensor"};
  return names.at(static_cast<std::size_t>(broadcast));
}

Broadcast Tensor::broadcast() const {
  if (number) return Broadcast::number;
  if (row_stride == 0) return column_stride == 0 ? Broadcast::scalar : Broadcast::row;
  return column_stride == 0 ? Broadcast::column : Broadcast::none;
}

std::int64_t Problem::store_columns(std::size_t index) const {
  return n / values_per_element(lowered->outputs[index].encoding);
}

std::string Problem::spec() const {
  std::string text = lowered->spec;
  text.append(short_name(a.dtype)).append("@").append(short_name(b.dtype));
  for (const Tensor& load : loads) text.append(" ").append(load.number ? "number" : short_name(load.dtype));
  text += " to";
  for (const Tensor& store : stores) text.append(" ").append(short_name(store.dtype));
  return text;
}

std::string Problem::broadcast_letters() const {
  constexpr std::string_view by_broadcast = "NSRCW";  // Packs hold these. W stands for a whole matrix.
  std::string letters;
  for (const Tensor& load : loads) letters += by_broadcast.at(static_cast<std::size_t>(load.broadcast()));
  return letters;
}

std::vector<Problem> broadcast_variants(const Problem& problem) {
  std::vector<Problem> variants{problem, problem};
  const auto set_rows = [](Problem& variant, std::int64_t rows, bool rows_are_batches) {
    variant.m = rows;
    variant.batch = 1;
    if (variant.a.row_stride == 1) variant.a.column_stride = 1;  // A single row is K-major in either layout.
    for (Tensor& load : variant.loads) load.row_stride = rows_are_batches ? load.batch_stride : 0;
  };
  set_rows(variants[1], 1, false);
  // Binding folds a batch of single rows that share B into one matrix, whose rows are the batches.
  if (problem.batch > 1 && problem.b.batch_stride == 0) set_rows(variants.emplace_back(problem), problem.batch, true);
  return variants;
}

}  // namespace preheat::fusion
