// Providers for a language that cannot link LTO-IR, as the public builds of CuTe DSL cannot, but has inline assembly.
#pragma once

#include <string>
#include <vector>

#include <preheat/bundle.hpp>

#include "kernels/coop/spec.hpp"

namespace preheat::coop {

/// One call of a provider, as LLVM's inline assembly, with every item in a register.
///
/// Its outputs are the items of each array that is written, and the result. Its inputs are those of each array that is
/// read, and the other arguments, and then the address in shared memory of the bundle's scratch. Both go in the order
/// of the operands. An item of 8 or 16 bits is an integer of 16, and a pointer is a generic address.
struct InlinePtx {
  std::string text;
  std::string constraints;
};

/// For each provider in turn. It refuses those of structs.
std::vector<InlinePtx> inline_ptx(const Bundle& bundle, const Compiler& compiler);

}  // namespace preheat::coop
