// The entry to this folder: one compile by NVRTC, with a precompiled header where that is safe and pays.
#pragma once

#include <variant>

#include "compile/nvrtc/pch/context.hpp"

namespace preheat {

/// A worker's answer, and the release of the NVRTC that gave it.
struct Compiled {
  Reply reply;
  int cuda_version = 0;
};

/// Compiles `unit`, making or using a PCH if it can, and writes in the record what the PCH did. Whichever way it goes,
/// the reply is that of a plain compile. If another request is making the PCH, it returns a `Wait`; call it again later
/// with the same `progress`.
std::variant<Compiled, Wait> compile_unit(const PchContext& context, const TranslationUnit& unit, PchProgress& progress,
                                          const WaitOptions& wait_options);

}  // namespace preheat
