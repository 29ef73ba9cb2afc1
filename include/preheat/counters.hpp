// Process-wide statistics, for monitoring and for tests.
#pragma once

#include <cstdint>

namespace preheat {

/// Totals since the process started, over all of its compilers. Subtract two snapshots to measure a piece of work.
struct Counters {
  std::uint64_t requests = 0;              ///< Requests that were submitted.
  std::uint64_t failures = 0;              ///< Requests that ended in an error.
  std::uint64_t compiles = 0;              ///< Calls of a compiler or the linker, including PCH creations and retries.
  std::uint64_t memory_hits = 0;           ///< Results served from the in-memory cache.
  std::uint64_t disk_hits = 0;             ///< Results served from the cache directory.
  std::uint64_t remote_hits = 0;           ///< Results served from the shared cache.
  std::uint64_t pack_hits = 0;             ///< Results served from a pack.
  std::uint64_t cache_stores = 0;          ///< Results added to the local cache, whether compiled or remote hits.
  std::uint64_t cache_damaged = 0;         ///< Cache entries, local or remote, that failed their checks.
  std::uint64_t cache_evictions = 0;       ///< Entries removed to keep the cache within its size.
  std::uint64_t cache_write_failures = 0;  ///< Failed writes to the cache directory, of results or of other records.
  std::uint64_t remote_uploads = 0;        ///< Entries uploaded to the shared cache.
  std::uint64_t remote_failures = 0;       ///< Exchanges with the shared cache that failed or were refused.
  std::uint64_t pch_hits = 0;              ///< Compiles that used an existing precompiled header (PCH).
  std::uint64_t pch_creations = 0;         ///< PCH files that were created.
  std::uint64_t pch_fallbacks = 0;         ///< Compiles that were redone without a PCH, because it failed.
  std::uint64_t pch_evictions = 0;         ///< PCH files removed to keep the cache within its size.
  std::uint64_t workers_started = 0;       ///< Worker processes that were started.
  std::uint64_t worker_crashes = 0;        ///< Calls in which the worker died or ran out of memory.
  std::uint64_t modules_loaded = 0;        ///< CUDA modules and shared libraries that were loaded.
};

/// Returns a snapshot of the counters. It is safe to call from any thread.
Counters counters();

}  // namespace preheat
