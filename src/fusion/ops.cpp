#include "fusion/ops.hpp"

#include <algorithm>
#include <array>

namespace preheat::fusion {

const OpFacts& facts_of(Op op) {
  // In the order of `Op`.
  static constexpr std::array<OpFacts, 25> all{{
      {"input", 0},
      {"constant", 0},
      {"transpose", 1},
      {"matmul", 2, false, '@'},
      {"scaled_matmul", 4},
      {"sum", 1},
      {"nvfp4_values", 1},
      {"nvfp4_scales", 1},
      {"nvfp4_blocked_scales", 1},
      {"cast", 1},
      {"add", 2, true, '+'},
      {"subtract", 2, false, '-'},
      {"multiply", 2, true, '*'},
      {"divide", 2, false, '/'},
      {"negate", 1, false, '-'},
      {"abs", 1},
      {"minimum", 2, true},
      {"maximum", 2, true},
      {"exp", 1},
      {"tanh", 1},
      {"sigmoid", 1},
      {"relu", 1},
      {"silu", 1},
      {"gelu", 1},
      {"gelu_tanh", 1},
  }};
  return all.at(static_cast<std::size_t>(op));
}

bool is_element_type(Dtype dtype) {
  constexpr std::array types{Dtype::float32, Dtype::float16, Dtype::bfloat16, Dtype::float8_e4m3fn, Dtype::float8_e5m2};
  return std::ranges::count(types, dtype) != 0;
}

}  // namespace preheat::fusion
