#include "cache/tuning_store.hpp"

#include "util/count.hpp"

namespace preheat {

std::optional<TuningStore::Found> TuningStore::find(const std::string& key) {
  if (std::optional<TuningRecord> record = packs_.in_force(current_scopes()).find_tuning(key))
    return Found{std::move(*record), Origin::pack};
  const std::optional<std::string> stored = cache_.read_record(key + std::string(suffix));
  if (!stored) return std::nullopt;
  try {
    return Found{TuningRecord::decode(*stored), Origin::disk};
  } catch (const Error&) {
    count(&Counters::cache_damaged);
    return std::nullopt;
  }
}

void TuningStore::keep(const TuningRecord& record, bool to_store) {
  for (const Scope& scope : current_scopes()) {
    if (scope.capture) scope.capture->add(record);
  }
  for (const fs::path& spool : config_.spools) add_to_spool(spool, record);
  const std::string name = record.key() + std::string(suffix);
  if (to_store && config_.cache) cache_.write_record(name, record.encode());
}

}  // namespace preheat
