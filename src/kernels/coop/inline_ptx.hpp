// Turns providers into inline PTX, for a language that has inline assembly but cannot link LTO-IR. The public builds of
// CuTe DSL are one.
#pragma once

#include <string>
#include <vector>

#include <preheat/bundle.hpp>

#include "kernels/coop/spec.hpp"

namespace preheat::coop {

/// One call of a provider as LLVM inline assembly, with every item in a register.
///
/// The outputs are the items of each array that is written, and the result. The inputs are the items of each array that
/// is read and the other arguments, followed by the shared-memory address of the bundle's scratch. Both are in the
/// order of the provider's operands. An item of 8 or 16 bits is passed as a 16-bit integer, and a pointer as a generic
/// address.
struct InlinePtx {
  std::string text;
  std::string constraints;
};

/// Returns the assembly of each of the bundle's providers, in order. Throws if one takes a struct, or if its code needs
/// a variable or a function outside its own body.
std::vector<InlinePtx> inline_ptx(const Bundle& bundle, const Compiler& compiler);

}  // namespace preheat::coop
