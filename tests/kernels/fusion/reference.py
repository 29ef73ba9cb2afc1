"""Works an expression out in float64, with PyTorch and Python's parser, as bounds that a right answer lies in."""

import torch

DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
}
FP4 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
ULP = 2.0**-22  # Two of f32's.


def rounded(x, dtype):
    if dtype.itemsize == 1:
        x = x.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
    return x.float().to(dtype).double()


def rounded_to_fp4(x):
    table = torch.tensor(FP4, dtype=x.dtype, device=x.device)
    return table[torch.bucketize(x.abs().contiguous(), (table[1:] + table[:-1]) / 2)] * x.sign()


def unpacked(pairs):
    table = torch.tensor(FP4 + [-value for value in FP4], dtype=torch.float64, device=pairs.device)
    pairs = pairs.view(torch.uint8).long()
    return table[torch.stack([pairs & 15, pairs >> 4], -1).flatten(-2)]


def padded_shape(rows, columns):
    return -(-rows // 128), -(-columns // 4)


def from_blocked(scales, rows, columns):
    """With its padding."""
    down, across = padded_shape(rows, columns)
    tiles = scales.view(torch.uint8).reshape(*scales.shape[:-1], down, across, 32, 4, 4).transpose(-4, -2)
    return tiles.reshape(*scales.shape[:-1], down * 128, across * 4).view(scales.dtype)


class Bounded:
    """A value, and how far f32 arithmetic may be from it."""

    def __init__(self, value, error=0.0, ulps=1):
        self.value, self.error = value, error + ulps * ULP * value.abs()

    low = property(lambda self: self.value - self.error)
    high = property(lambda self: self.value + self.error)

    def __add__(self, other):
        other = bounded(other)
        return Bounded(self.value + other.value, self.error + other.error)

    def __neg__(self):
        return Bounded(-self.value, self.error, 0)

    def __sub__(self, other):
        return self + -bounded(other)

    def __rsub__(self, other):
        return -self + other

    def __mul__(self, other):
        other = bounded(other)
        error = self.error * other.value.abs() + other.error * (self.value.abs() + self.error)
        return Bounded(self.value * other.value, error)

    def __truediv__(self, other):
        other = bounded(other)
        return self * Bounded(1 / other.value, other.error / (other.value.abs() - other.error).clamp(min=0) ** 2, 2)

    def __rtruediv__(self, other):
        return bounded(other) / self

    def __matmul__(self, other):
        return product(self.value, other.value, 2.0**-20)

    __radd__, __rmul__ = __add__, __mul__


class Input(Bounded):
    def __init__(self, tensor):
        self.tensor, self.error = tensor, 0.0

    value = property(lambda self: self.tensor.double())
    T = property(lambda self: Input(self.tensor.mT))


def bounded(x):
    return (
        x if isinstance(x, Bounded) else Bounded(torch.tensor(x, dtype=torch.float32, device="cuda").double(), ulps=0)
    )


def product(a, b, precision):
    return Bounded(a @ b, precision * max(1, a.shape[-1] / 512) * (a.abs() @ b.abs()))


def dequantised(pairs, scales):
    values = unpacked(pairs)
    if scales.dim() < pairs.dim():
        rows, columns = values.shape[-2], values.shape[-1] // 16
        scales = from_blocked(scales, rows, columns)[..., :rows, :columns]
    return values * scales.double().repeat_interleave(16, -1)


def scaled_matmul(a, b, scale_a, scale_b):
    if a.tensor.dtype in DTYPES.values():
        if isinstance(scale_a, Input) and scale_a.tensor.dim() == 1:
            scale_a = Input(scale_a.tensor[:, None])
        # The tensor cores of sm_90 keep about 14 bits of a sum of FP8 products.
        return product(a.value, b.value, 2.0**-11) * scale_a * scale_b
    of_b = scale_b.tensor.mT if scale_b.tensor.dim() == b.tensor.dim() else scale_b.tensor
    return product(dequantised(a.tensor, scale_a.tensor), dequantised(b.tensor.mT, of_b).mT, 2.0**-20)


def smooth(function, slope):
    def apply(x):
        x = bounded(x)
        return Bounded(function(x.value), slope * x.error + 2 * ULP * x.value.abs().clamp(max=10), 8)

    return apply


def extreme(function):
    def apply(x, y):
        x, y = bounded(x), bounded(y)
        return between(function(x.low, y.low), function(x.high, y.high))

    return apply


def between(low, high):
    return Bounded((low + high) / 2, (high - low) / 2, 0)


def exp(x):
    return Bounded(x.value.exp(), x.high.exp() - x.value.exp(), 4 + x.value.abs())


def cast(x, dtype):
    result = between(rounded(x.low, dtype), rounded(x.high, dtype))
    result.dtype = dtype
    return result


class Quantised:
    """Stands for both outputs."""

    def __init__(self, x):
        self.x = x

    def check(self, pairs, scales):
        values = unpacked(pairs)
        low, high = (bound.expand(values.shape).unflatten(-1, (-1, 16)) for bound in (self.x.low, self.x.high))
        if scales.dim() < pairs.dim():
            whole = from_blocked(scales, *low.shape[-3:-1]).double()
            scales = whole[..., : low.shape[-3], : low.shape[-2]]
            assert whole.sum() == scales.sum(), "the padding is not zero"
        scales = scales.double()
        least = torch.maximum(low, -high).clamp(min=0).amax(-1) / 6 * (1 - ULP)
        most = torch.maximum(-low, high).amax(-1) / 6 * (1 + ULP)
        assert_within(scales, rounded(least, DTYPES["e4m3"]), rounded(most, DTYPES["e4m3"]))
        factor = torch.where(scales == 0, 0, 1 / scales)[..., None]
        slack = 2 * ULP * torch.maximum(-low, high)
        assert_within(values, *(rounded_to_fp4(bound * factor).flatten(-2) for bound in (low - slack, high + slack)))


minimum, maximum = extreme(torch.minimum), extreme(torch.maximum)
FUNCTIONS = DTYPES | {
    "scaled_matmul": scaled_matmul,
    "minimum": minimum,
    "maximum": maximum,
    "clamp": lambda x, low, high: minimum(maximum(x, low), high),
    "relu": lambda x: maximum(x, 0.0),
    "abs": lambda x: Bounded(x.value.abs(), x.error, 0),
    "exp": exp,
    "tanh": smooth(torch.tanh, 1),
    "sigmoid": smooth(torch.sigmoid, 0.25),
    "silu": smooth(torch.nn.functional.silu, 1.2),
    "gelu": smooth(torch.nn.functional.gelu, 1.2),
    "gelu_tanh": smooth(lambda x: torch.nn.functional.gelu(x, approximate="tanh"), 1.2),
    "cast": cast,
    "to_nvfp4": Quantised,
    "to_blocked_nvfp4": Quantised,
}


def assert_within(found, low, high):
    wrong = ~((low <= found) & (found <= high))
    if wrong.any():
        at = tuple(wrong.nonzero()[0].tolist())
        low, high = (bound.expand(found.shape)[at].item() for bound in (low, high))
        raise AssertionError(f"{wrong.sum()} of {wrong.numel()} are wrong; {at} is {found[at]}, not in [{low}, {high}]")


def evaluate(expression, inputs):
    names = FUNCTIONS | {name: Input(x) if torch.is_tensor(x) else bounded(x) for name, x in inputs.items()}
    *assignments, results = map(str.strip, expression.split(";"))
    exec("\n".join(assignments), names)
    return eval(f"({results},)", names)


def check(expected, outputs):
    outputs = list(outputs) if isinstance(outputs, tuple | list) else [outputs]
    for result in expected:
        output = outputs.pop(0)
        if isinstance(result, Quantised):
            result.check(output, outputs.pop(0))
        else:
            assert output.dtype == getattr(result, "dtype", output.dtype)
            assert_within(output.double(), rounded(result.low, output.dtype), rounded(result.high, output.dtype))
    assert not outputs
