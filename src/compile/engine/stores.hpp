// The places where the engine looks for results and keeps them.
#pragma once

#include <memory>
#include <string>

#include "cache/pack_lookup.hpp"
#include "cache/result_cache.hpp"
#include "cache/single_flight.hpp"
#include "cache/tuning_store.hpp"

namespace preheat {

/// The packs and caches of one `Compiler`, which all of its requests share. Any thread may use them.
struct Stores {
  /// `disk` is null if results are not to be kept on disk. `version` tells this build of preheat from others.
  Stores(const Config& config, Warnings& warnings, std::unique_ptr<DiskStore> disk, std::string version)
      : config(config),
        warnings(warnings),
        version(std::move(version)),
        packs(config, warnings),
        cache(config, warnings, std::move(disk)),
        tunings(config, packs, cache),
        single_flight(cache.remote()) {}

  const Config& config;
  Warnings& warnings;
  const std::string version;  ///< It is part of every build key, so an upgrade never misreads an older entry.
  PackLookup packs;
  ResultCache cache;
  TuningStore tunings;
  SingleFlight single_flight;
};

}  // namespace preheat
