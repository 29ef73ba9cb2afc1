// The elementwise operations of a graph, by their names there. None branches, so an epilogue stays straight code.
#pragma once

namespace preheat::fusion::device::op {

__forceinline__ float add(float x, float y) { return x + y; }
__forceinline__ float subtract(float x, float y) { return x - y; }
__forceinline__ float multiply(float x, float y) { return x * y; }
__forceinline__ float negate(float x) { return -x; }
__forceinline__ float abs(float x) { return fabsf(x); }

/// Within two units in the last place.
__forceinline__ float divide(float x, float y) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

// Unlike fminf and fmaxf, these keep a NaN.
__forceinline__ float minimum(float x, float y) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
__forceinline__ float maximum(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

__forceinline__ float exp(float x) { return __expf(x); }
__forceinline__ float tanh(float x) { return tanhf(x); }

/// The hardware's tanh would save an instruction, and is right to only 11 bits.
__forceinline__ float sigmoid(float x) {
  x *= -1.4426950408889634f;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  x += 1;
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__forceinline__ float relu(float x) { return maximum(x, 0); }
__forceinline__ float silu(float x) { return x * sigmoid(x); }
__forceinline__ float gelu(float x) { return 0.5f * x * (1 + erff(x * 0.7071067811865476f)); }
/// (1 + tanh(y)) / 2 is sigmoid(2 y).
__forceinline__ float gelu_tanh(float x) {
  return x * sigmoid(x * (1.5957691216057308f + 0.07135481627260025f * x * x));
}

template <class Element>
__forceinline__ float cast(float x) {
  return Element::decode(Element::encode(x));
}

}  // namespace preheat::fusion::device::op
