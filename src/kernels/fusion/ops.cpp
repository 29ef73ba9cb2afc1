#include "kernels/fusion/ops.hpp"

#include <algorithm>
#include <array>

namespace preheat::fusion {

const OpTraits& traits_of(Op op) {
  // The rows are in the order of `Op`.
  static constexpr std::array<OpTraits, 25> all{{
      {"input", 0, 1},
      {"constant", 0, 0},
      {"transpose", 1, 1},
      {"matmul", 2, 0, false, '@'},
      {"scaled_matmul", 4, 0},
      {"sum", 2, 0},
      {"nvfp4_values", 1, 12},
      {"nvfp4_scales", 1, 2},
      {"nvfp4_blocked_scales", 1, 2},
      {"cast", 1, 2},
      {"add", 2, 1, true, '+'},
      {"subtract", 2, 1, false, '-'},
      {"multiply", 2, 1, true, '*'},
      {"divide", 2, 5, false, '/'},
      {"negate", 1, 1, false, '-'},
      {"abs", 1, 1},
      {"minimum", 2, 1, true},
      {"maximum", 2, 1, true},
      {"exp", 1, 4},
      {"tanh", 1, 13},
      {"sigmoid", 1, 4},
      {"relu", 1, 1},
      {"silu", 1, 5},
      {"gelu", 1, 22},
      {"gelu_tanh", 1, 8},
  }};
  return all.at(static_cast<std::size_t>(op));
}

bool is_element_type(Dtype dtype) {
  constexpr std::array types{Dtype::float32, Dtype::float16, Dtype::bfloat16, Dtype::float8_e4m3fn, Dtype::float8_e5m2};
  return std::ranges::count(types, dtype) != 0;
}

}  // namespace preheat::fusion
