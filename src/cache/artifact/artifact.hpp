// The data behind the public `Artifact`.
#pragma once

#include <preheat/artifact.hpp>

namespace preheat {

/// Everything that a compile or a link produced. It is what caches and packs store, and it is immutable once an
/// `Artifact` holds it, so copies share it. The `Record` of how one request was served is kept apart.
struct Artifact::Contents {
  std::string code{};
  Emit emit = Emit::cubin;
  std::string arch{};
  int cuda_version = 0;
  std::map<std::string, Symbol, std::less<>> kernels{};
  std::string log{};
  std::map<std::string, Fact, std::less<>> facts{};
  std::string producer = "NVRTC";
  std::string lto_ptx{};                      ///< The PTX after link-time optimisation, if a link made it.
  std::vector<std::string> not_in_lto_ptx{};  ///< The names of the inputs that it lacks, as they were not LTO-IR.

  // The remaining members are used only by verbatim requests, which have no `kernels`.
  int status = 0;                            ///< NVRTC's `nvrtcResult`. A result is stored only if this is 0.
  std::map<Emit, std::string> other_code{};  ///< Other forms of the same code, such as the PTX of a cubin.
  std::map<std::string, std::string, std::less<>> lowered_names{};
};

inline const Artifact::Contents& contents_of(const Artifact& artifact) { return *artifact.contents_; }

/// Returns the tool and its release, such as "NVRTC 13.0".
std::string describe_producer(const Artifact::Contents& contents);
/// Returns a warning for each input whose code is missing from `lto_ptx`.
std::vector<std::string> lto_ptx_warnings(const Artifact::Contents& contents);

}  // namespace preheat
