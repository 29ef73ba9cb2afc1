// The checks of compiled code against a declaration.
#pragma once

#include "kernels/ops/declaration.hpp"

namespace preheat::ops {

/// What the checks have learned.
struct Checked {
  std::string entry;
  Target target;
  int isa = 0;
  std::uint64_t fixed_shared = 0;
  bool needs_shared = false;
};

/// For the variant in which T is `dtype`. A failure names the parameter or the directive.
Checked check_ptx(std::string_view ptx, const Declaration& declaration, Dtype dtype);

/// Throws unless a driver that serves this CUDA loads it. 0 is any driver. `remedy` ends the message.
void check_isa(int isa, int driver, std::string_view remedy);

}  // namespace preheat::ops
