// A project's own CUTLASS and CCCL need the same mending as the toolkit's, such as for the FP_NAN of <cmath>.
// clang-format off
#include <cmath>
#include <cutlass/numeric_types.h>
#include <cute/layout.hpp>
// clang-format on

static_assert(CCCL_VERSION == OWN_CCCL_VERSION);

extern "C" __global__ void own_copies(cutlass::half_t* x, int rows) {
  const auto [m, n] = cute::make_shape(rows, cute::_4{});
  *x = cutlass::half_t(std::sqrt(float(m * n)));
}
