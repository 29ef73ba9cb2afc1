#pragma once

#include "cache/artifact/artifact.hpp"
#include "cache/keys/header_set.hpp"
#include "compile/nvcc/tools.hpp"
#include "compile/worker/worker_pool.hpp"

namespace preheat {

struct NvccResult {
  Artifact::Contents contents;
  HeaderSet headers;
  std::string uncacheable_reason;  ///< Why it must not be reused; empty if it may.
};

/// Builds a normalised request with nvcc, which a worker runs. Throws if it fails.
NvccResult build_with_nvcc(const Request& request, const NvccTools& tools, WorkerPool& pool,
                           const WaitOptions& wait_options);

}  // namespace preheat
