// Looking after the cache directory. All of it is safe beside running compiles.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "util/config.hpp"

namespace preheat {

struct CacheUsage {
  std::uint64_t entries = 0;
  std::uint64_t result_bytes = 0;
  std::uint64_t pch_files = 0;
  std::uint64_t pch_bytes = 0;
};

CacheUsage measure_cache(const Config& config);
/// Removes the least recently used results and PCH files until the rest fit in `size`.
void shrink_cache(const Config& config, std::uint64_t size);
/// Reads every stored result, and removes those that are damaged. Returns a line for each of those.
std::vector<std::string> verify_cache(const Config& config);

}  // namespace preheat
