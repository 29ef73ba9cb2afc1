// The element types of tensors, and their conversions to f32 (`decode`) and from it (`encode`). In each, `Bits` is one
// element as it lies in memory, and `Pair` is two neighbouring values. Encoding rounds to the nearest, ties to even.
//
// nvcc compiles this file too, as part of the `collective` executor's source. Its functions therefore say `__device__`,
// which NVRTC would assume, and it includes no other header of this folder.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

namespace preheat::fusion::device {

template <class To, class From>
__device__ __forceinline__ To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

struct f32 {
  using Bits = float;
  using Pair = float2;
  __device__ static float decode(Bits bits) { return bits; }
  __device__ static float2 decode_pair(Pair pair) { return pair; }
  __device__ static Bits encode(float x) { return x; }
  __device__ static Pair encode(float x, float y) { return {x, y}; }
};

struct f16 {
  using Bits = unsigned short;
  using Pair = unsigned;
  __device__ static float decode(Bits bits) { return __half2float(__ushort_as_half(bits)); }
  __device__ static float2 decode_pair(Pair pair) { return {decode(pair & 0xFFFF), decode(pair >> 16)}; }
  __device__ static Bits encode(float x) { return __half_as_ushort(__float2half_rn(x)); }
  __device__ static Pair encode(float x, float y) { return bit_cast<Pair>(__half2_raw(__floats2half2_rn(x, y))); }
};

struct bf16 {
  using Bits = unsigned short;
  using Pair = unsigned;
  __device__ static float decode(Bits bits) { return __uint_as_float(unsigned(bits) << 16); }
  __device__ static float2 decode_pair(Pair pair) {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
  }
  __device__ static Bits encode(float x) { return __bfloat16_as_ushort(__float2bfloat16_rn(x)); }
  __device__ static Pair encode(float x, float y) {
    return bit_cast<Pair>(__nv_bfloat162_raw(__floats2bfloat162_rn(x, y)));
  }
};

/// Either FP8 type. Encoding saturates at the largest finite value.
template <__nv_fp8_interpretation_t Kind>
struct Fp8 {
  using Bits = unsigned char;
  using Pair = unsigned short;
  /// Converts two values to f16, which can represent every FP8 value exactly.
  __device__ static f16::Pair to_f16_pair(Pair pair) {
    return bit_cast<f16::Pair>(__nv_cvt_fp8x2_to_halfraw2(pair, Kind));
  }
  __device__ static float decode(Bits bits) { return decode_pair(bits).x; }
  __device__ static float2 decode_pair(Pair pair) { return f16::decode_pair(to_f16_pair(pair)); }
  __device__ static Bits encode(float x) { return __nv_cvt_float_to_fp8(x, __NV_SATFINITE, Kind); }
  __device__ static Pair encode(float x, float y) { return __nv_cvt_float2_to_fp8x2({x, y}, __NV_SATFINITE, Kind); }
};
using e4m3 = Fp8<__NV_E4M3>;
using e5m2 = Fp8<__NV_E5M2>;

/// A byte of two NVFP4 values, the first in its low bits. A value is a sign and one of 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
/// GPUs before Blackwell have no instructions for this type, so `decode` and `encode` convert one nibble in software.
struct e2m1x2 {
  using Bits = unsigned char;
  using Pair = unsigned char;
  static constexpr float max_value = 6;

  /// Moves the two exponent bits and the mantissa bit to the matching places of an f16, and corrects for the different
  /// exponent bias by 2^14. The codes for 0 and 0.5 are subnormal in both types, so they need no special case.
  __device__ static float decode(unsigned nibble) {
    return f16::decode((nibble & 7) << 9 | (nibble & 8) << 12) * 16384;
  }
  /// Counts the midpoints between codes that the magnitude has passed. `>` and `>=` alternate so that ties go to even.
  __device__ static unsigned encode(float x) {
    const float size = fabsf(x);
    return (size > 0.25f) + (size >= 0.75f) + (size > 1.25f) + (size >= 1.75f) + (size > 2.5f) + (size >= 3.5f) +
           (size > 5) + (__float_as_uint(x) >> 31 << 3);
  }
};

/// Returns the scale of an NVFP4 block of 16 values whose largest magnitude is `amax`.
__device__ inline e4m3::Bits block_scale(float amax) { return e4m3::encode(amax * (1 / e2m1x2::max_value)); }

/// Returns the factor that the block's values are multiplied by before they are encoded. It is the reciprocal of the
/// rounded scale, because that is the scale which a reader will apply.
__device__ inline float inverse_block_scale(float amax) {
  const float scale = e4m3::decode(block_scale(amax));
  return scale == 0 ? 0 : __frcp_rn(scale);
}

/// Returns the offset of a scale in the blocked layout of Blackwell's tensor cores, for a matrix with `columns` columns
/// of scales. The layout has tiles of 128 rows by 4 columns, in which rows that are 32 apart lie next to each other.
__device__ inline long long blocked_offset(long long row, long long column, long long columns) {
  return ((row >> 7) * ((columns + 3) >> 2) + (column >> 2)) * 512 + (row & 31) * 16 + (row >> 5 & 3) * 4 +
         (column & 3);
}

}  // namespace preheat::fusion::device
