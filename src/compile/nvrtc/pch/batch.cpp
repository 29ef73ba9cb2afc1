#include "compile/nvrtc/pch/batch.hpp"

namespace preheat {

void PchBatch::add(const TranslationUnit& unit) {
  const std::scoped_lock lock(mutex_);
  if (!unit.domain().empty()) by_domain_[unit.domain()].push_back(unit.preamble());
}

bool PchBatch::shares_pch(const TranslationUnit& unit, const MacroSet& read) {
  const auto variant_of = [&](const Preamble& preamble) { return preamble.digest(preamble.late_macros(read)); };
  const std::scoped_lock lock(mutex_);
  auto [users, is_new] = user_counts_.try_emplace({unit.domain(), read});
  if (is_new) {
    for (const auto& preamble : by_domain_[unit.domain()]) ++users->second[variant_of(*preamble)];
  }
  return users->second[variant_of(*unit.preamble())] > 1;
}

}  // namespace preheat
