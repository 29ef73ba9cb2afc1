// The types of elements, to f32 and back. `Bits` is one in memory, and `Pair` two neighbours.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

namespace preheat::fusion::device {

template <class To, class From>
__forceinline__ To bits_as(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

struct f32 {
  using Bits = float;
  using Pair = float2;
  static float decode(Bits bits) { return bits; }
  static float2 decode_pair(Pair pair) { return pair; }
  static Bits encode(float x) { return x; }
  static Pair encode(float x, float y) { return {x, y}; }
};

struct f16 {
  using Bits = unsigned short;
  using Pair = unsigned;
  static float decode(Bits bits) { return __half2float(__ushort_as_half(bits)); }
  static float2 decode_pair(Pair pair) { return {decode(pair & 0xFFFF), decode(pair >> 16)}; }
  static Bits encode(float x) { return __half_as_ushort(__float2half_rn(x)); }
  static Pair encode(float x, float y) { return bits_as<Pair>(__half2_raw(__floats2half2_rn(x, y))); }
};

struct bf16 {
  using Bits = unsigned short;
  using Pair = unsigned;
  static float decode(Bits bits) { return __uint_as_float(unsigned(bits) << 16); }
  static float2 decode_pair(Pair pair) { return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)}; }
  static Bits encode(float x) { return __bfloat16_as_ushort(__float2bfloat16_rn(x)); }
  static Pair encode(float x, float y) { return bits_as<Pair>(__nv_bfloat162_raw(__floats2bfloat162_rn(x, y))); }
};

template <__nv_fp8_interpretation_t Kind>
struct Fp8 {
  using Bits = unsigned char;
  using Pair = unsigned short;
  /// Exact.
  static f16::Pair to_halves(Pair pair) { return bits_as<f16::Pair>(__nv_cvt_fp8x2_to_halfraw2(pair, Kind)); }
  static float decode(Bits bits) { return decode_pair(bits).x; }
  static float2 decode_pair(Pair pair) { return f16::decode_pair(to_halves(pair)); }
  static Bits encode(float x) { return __nv_cvt_float_to_fp8(x, __NV_SATFINITE, Kind); }
  static Pair encode(float x, float y) { return __nv_cvt_float2_to_fp8x2({x, y}, __NV_SATFINITE, Kind); }
};
using e4m3 = Fp8<__NV_E4M3>;
using e5m2 = Fp8<__NV_E5M2>;

/// NVFP4's values: 0, 0.5, 1, 1.5, 2, 3, 4 and 6, with a sign. Of a pair, the first is in the low bits.
struct e2m1x2 {
  using Bits = unsigned char;
  using Pair = unsigned char;
  static constexpr float largest = 6;

  /// Its bits stand at the bottom of an f16's exponent, where zero and 0.5 are subnormal alike.
  static float decode(unsigned nibble) { return f16::decode((nibble & 7) << 9 | (nibble & 8) << 12) * 16384; }
  /// To the nearest; a tie goes to the even code.
  static unsigned encode(float x) {
    const float size = fabsf(x);
    return (size > 0.25f) + (size >= 0.75f) + (size > 1.25f) + (size >= 1.75f) + (size > 2.5f) + (size >= 3.5f) +
           (size > 5) + (__float_as_uint(x) >> 31 << 3);
  }
};

/// Of a block of 16 values whose largest magnitude is this.
inline e4m3::Bits block_scale(float largest) { return e4m3::encode(largest * (1 / e2m1x2::largest)); }

/// What that block's values are multiplied by before they are encoded.
inline float block_factor(float largest) {
  const float scale = e4m3::decode(block_scale(largest));
  return scale == 0 ? 0 : __frcp_rn(scale);
}

/// Where a scale lies in the blocked layout: tiles of 128 rows by 4 columns, whose rows are interleaved by 32.
inline long long blocked_offset(long long row, long long column, long long columns) {
  return ((row >> 7) * ((columns + 3) >> 2) + (column >> 2)) * 512 + (row & 31) * 16 + (row >> 5 & 3) * 4 +
         (column & 3);
}

}  // namespace preheat::fusion::device
