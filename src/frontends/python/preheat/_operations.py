"""The operations of a function that `fuse` traces. docs/fusion.md gives the meaning of each."""

from __future__ import annotations

from ._graph import Value, call, call_all


def scaled_matmul(a: Value, b: Value, scale_a: Value | float, scale_b: Value | float) -> Value:
    """Multiplies FP8 or NVFP4 matrices, and applies their scales.

    FP8 operands have one scale each, or one for each row of `a` and each column of `b`, or one for each block of
    1x128 values of `a` and of 128x128 values of `b`.
    """
    return call("scaled_matmul", a, b, scale_a, scale_b)


def grouped_matmul(a: Value, b: Value, offsets: Value) -> Value:
    """Multiplies each group of rows of `a` by its own matrix of `b`. `offsets` holds the end of each group, as i32."""
    return call("grouped_matmul", a, b, offsets)


def scaled_grouped_matmul(a: Value, b: Value, scale_a: Value | float, scale_b: Value | float, offsets: Value) -> Value:
    """Does what `grouped_matmul` does for FP8 operands, with scales as for `scaled_matmul`."""
    return call("scaled_grouped_matmul", a, b, scale_a, scale_b, offsets)


def where(condition: Value, x: Value | float, y: Value | float) -> Value:
    """Gives `x` where `condition` is not 0, and `y` elsewhere."""
    return call("where", condition, x, y)


def minimum(x: Value | float, y: Value | float) -> Value:
    return call("minimum", x, y)


def maximum(x: Value | float, y: Value | float) -> Value:
    return call("maximum", x, y)


def clamp(x: Value, low: Value | float, high: Value | float) -> Value:
    return call("clamp", x, low, high)


def exp(x: Value) -> Value:
    return call("exp", x)


def log(x: Value) -> Value:
    return call("log", x)


def sqrt(x: Value) -> Value:
    return call("sqrt", x)


def rsqrt(x: Value) -> Value:
    return call("rsqrt", x)


def erf(x: Value) -> Value:
    return call("erf", x)


def tanh(x: Value) -> Value:
    return call("tanh", x)


def sigmoid(x: Value) -> Value:
    return call("sigmoid", x)


def relu(x: Value) -> Value:
    return call("relu", x)


def silu(x: Value) -> Value:
    return call("silu", x)


def gelu(x: Value) -> Value:
    return call("gelu", x)


def gelu_tanh(x: Value) -> Value:
    """Approximates GELU with tanh, as PyTorch does with `approximate="tanh"`. `gelu` uses erf."""
    return call("gelu_tanh", x)


def to_nvfp4(x: Value) -> tuple[Value, Value]:
    """Quantises to NVFP4. Returns two outputs: the packed values, and a matrix with a scale for each 16 of them."""
    values, scales = call_all("to_nvfp4", x)
    return values, scales


def to_blocked_nvfp4(x: Value) -> tuple[Value, Value]:
    """Quantises as `to_nvfp4` does, but returns the scales in the blocked layout that the tensor cores read."""
    values, scales = call_all("to_blocked_nvfp4", x)
    return values, scales


def to_block_scaled_fp8(x: Value) -> tuple[Value, Value]:
    """Quantises to e4m3. Returns two outputs: the values, and an f32 scale for each 128 values of a row."""
    values, scales = call_all("to_block_scaled_fp8", x)
    return values, scales
