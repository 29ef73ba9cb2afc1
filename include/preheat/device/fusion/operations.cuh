// The elementwise operations of a graph, for all three executors. Each function has the name that the table in
// src/kernels/fusion/ops.cpp gives its operation, which is how generated code finds it. None but `pow` branches, so
// an unrolled epilogue stays straight-line code.
//
// nvcc compiles this file too, as part of the `collective` executor's source. Its functions therefore say `__device__`,
// which NVRTC would assume, and it includes no other header of this folder.
#pragma once

namespace preheat::fusion::device::op {

__device__ __forceinline__ float add(float x, float y) { return x + y; }
__device__ __forceinline__ float subtract(float x, float y) { return x - y; }
__device__ __forceinline__ float multiply(float x, float y) { return x * y; }
__device__ __forceinline__ float negate(float x) { return -x; }
__device__ __forceinline__ float abs(float x) { return fabsf(x); }

__device__ __forceinline__ float less(float x, float y) { return x < y; }
__device__ __forceinline__ float less_equal(float x, float y) { return x <= y; }
__device__ __forceinline__ float equal(float x, float y) { return x == y; }
__device__ __forceinline__ float not_equal(float x, float y) { return x != y; }
__device__ __forceinline__ float where(float condition, float x, float y) { return condition != 0 ? x : y; }

/// Divides to within two units in the last place. The correctly rounded `x / y` would branch to a slow path.
__device__ __forceinline__ float divide(float x, float y) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

// `minimum` and `maximum` return NaN if either operand is NaN, whereas fminf and fmaxf would return the other operand.
__device__ __forceinline__ float minimum(float x, float y) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
__device__ __forceinline__ float maximum(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

__device__ __forceinline__ float exp(float x) { return __expf(x); }
__device__ __forceinline__ float log(float x) { return logf(x); }
__device__ __forceinline__ float pow(float x, float y) { return powf(x, y); }
__device__ __forceinline__ float erf(float x) { return erff(x); }
__device__ __forceinline__ float rsqrt(float x) { return rsqrtf(x); }
/// Is within one unit in the last place. The correctly rounded `sqrtf` would call a slow path.
__device__ __forceinline__ float sqrt(float x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ __forceinline__ float tanh(float x) { return tanhf(x); }

/// Computes 1 / (1 + 2^(-x log2(e))). Using `tanh.approx` would save an instruction, but is accurate to only 11 bits.
__device__ __forceinline__ float sigmoid(float x) {
  x *= -1.4426950408889634f;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  x += 1;
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Computes 1 + erf(x) to within 3e-7, in half the instructions of `erff`. That function needs a second polynomial to
/// keep its relative error small near 0, which adding 1 would only round away. Here erfc(t) is 2 to the power of one
/// polynomial, a minimax fit on [0, 4.2] that falls without bound beyond.
__device__ __forceinline__ float one_plus_erf(float x) {
  const float t = fabsf(x);
  float power = fmaf(t, -3.65852866e-05f, 3.81452555e-04f);
  power = fmaf(t, power, -1.30651437e-03f);
  power = fmaf(t, power, -1.03546819e-03f);
  power = fmaf(t, power, 2.84500793e-02f);
  power = fmaf(t, power, -0.14855738f);
  power = fmaf(t, power, -0.918403149f);
  power = fmaf(t, power, -1.6279093f);
  float erfc = t * power;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(erfc));
  return x < 0 ? erfc : 2 - erfc;
}

__device__ __forceinline__ float relu(float x) { return maximum(x, 0); }
__device__ __forceinline__ float silu(float x) { return x * sigmoid(x); }
__device__ __forceinline__ float gelu(float x) { return 0.5f * x * one_plus_erf(x * 0.7071067811865476f); }
/// Computes the usual x (1 + tanh(y)) / 2 as x sigmoid(2 y), which is equal and cheaper.
__device__ __forceinline__ float gelu_tanh(float x) {
  return x * sigmoid(x * (1.5957691216057308f + 0.07135481627260025f * x * x));
}

/// Rounds `x` to one of the types of elements.cuh, and returns the result as an f32.
template <class Element>
__device__ __forceinline__ float cast(float x) {
  return Element::decode(Element::encode(x));
}

}  // namespace preheat::fusion::device::op
