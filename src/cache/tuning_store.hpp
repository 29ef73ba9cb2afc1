#pragma once

#include <optional>

#include "cache/artifact/tuning_record.hpp"
#include "cache/pack_lookup.hpp"
#include "cache/result_cache.hpp"

namespace preheat {

/// Where tuning records are kept: in packs, and beside the results on disk.
class TuningStore {
 public:
  struct Found {
    TuningRecord record;
    Origin origin;
  };

  /// What follows a record's key, in the name of its file.
  static constexpr std::string_view suffix = ".tuning";

  TuningStore(const Config& config, PackLookup& packs, Cache& cache) : config_(config), packs_(packs), cache_(cache) {}

  std::optional<Found> find(const std::string& key);
  /// Hands the record to each capture, and to the cache if it is `to_store`.
  void keep(const TuningRecord& record, bool to_store);

 private:
  const Config& config_;
  PackLookup& packs_;
  Cache& cache_;
};

}  // namespace preheat
