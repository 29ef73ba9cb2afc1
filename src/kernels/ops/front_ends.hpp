#pragma once

#include "kernels/ops/contract.hpp"

namespace preheat::ops {

/// What `op check` has found.
struct Verdict {
  Checked checked;
  int driver = 0;  ///< That the ISA was held against; 0 for none.
  bool loaded = false;
};

/// Every check that needs no name, shapes or grid.
Verdict check_kernel(const OperatorSpec& spec, std::string ptx, const Compiler& compiler);

}  // namespace preheat::ops
