// Where a tuner's findings are kept between runs.
#pragma once

#include <optional>

#include "cache/artifact/tuning_record.hpp"
#include "cache/pack_lookup.hpp"
#include "cache/result_cache.hpp"

namespace preheat {

/// Finds tuning records in the packs in force and then beside the results on disk, and stores new ones.
class TuningStore {
 public:
  struct Found {
    TuningRecord record;
    Origin origin;
  };

  /// A record's file is named by its key and this suffix.
  static constexpr std::string_view suffix = ".tuning";

  TuningStore(const Config& config, PackLookup& packs, ResultCache& cache)
      : config_(config), packs_(packs), cache_(cache) {}

  std::optional<Found> find(const std::string& key);
  /// Hands the record to each capture, and to the cache too if `to_store` is set.
  void keep(const TuningRecord& record, bool to_store);

 private:
  const Config& config_;
  PackLookup& packs_;
  ResultCache& cache_;
};

}  // namespace preheat
