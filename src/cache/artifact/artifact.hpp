#pragma once

#include <preheat/artifact.hpp>

namespace preheat {

struct Artifact::Contents {
  std::string code{};
  Emit emit = Emit::cubin;
  std::string arch{};
  int cuda_version = 0;
  std::map<std::string, Symbol, std::less<>> kernels{};
  std::string log{};
  std::map<std::string, Fact, std::less<>> facts{};
  std::string producer = "NVRTC";
  std::string lto_ptx{};
  std::vector<std::string> not_in_lto_ptx{};  ///< The names of the inputs that were not LTO-IR.

  // Of a verbatim request, which has no `kernels`:
  int status = 0;                            ///< NVRTC's. Unless it is 0, the result is never stored.
  std::map<Emit, std::string> other_code{};  ///< Such as the PTX of a cubin.
  std::map<std::string, std::string, std::less<>> lowered_names{};
};

inline const Artifact::Contents& contents_of(const Artifact& artifact) { return *artifact.contents_; }

/// Such as "NVRTC 13.0".
std::string describe_producer(const Artifact::Contents& contents);
std::vector<std::string> lto_ptx_warnings(const Artifact::Contents& contents);

}  // namespace preheat
