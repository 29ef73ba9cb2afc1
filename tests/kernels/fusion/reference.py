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

    def __pow__(self, other):
        """The base must be positive, unless the exponent is 2 or 3."""
        if isinstance(other, int):
            return self if other == 1 else self * self ** (other - 1)
        return exp(log(self) * other)

    def __lt__(self, other):
        other = bounded(other)
        return between((self.high < other.low).double(), (self.low < other.high).double())

    def __le__(self, other):
        other = bounded(other)
        return between((self.high <= other.low).double(), (self.low <= other.high).double())

    def __gt__(self, other):
        return bounded(other).__lt__(self)

    def __ge__(self, other):
        return bounded(other).__le__(self)

    def __eq__(self, other):
        return minimum(self <= other, self >= other)

    def __ne__(self, other):
        return maximum(self < other, self > other)

    __radd__, __rmul__, __hash__ = __add__, __mul__, None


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


def has_blocks(a, scale_a, scale_b):
    if not isinstance(scale_a, Input) or not isinstance(scale_b, Input) or a.tensor.dtype not in DTYPES.values():
        return False
    return a.tensor.shape[-1] > 128 and scale_a.tensor.dim() > 1 and scale_a.tensor.shape[-1] > 1


def scaled_matmul(a, b, scale_a, scale_b):
    if has_blocks(a, scale_a, scale_b):
        k, n = b.tensor.shape[-2:]
        of_b = scale_b.value.repeat_interleave(128, -1).repeat_interleave(128, -2)[..., :k, :n]
        return product(a.value * scale_a.value.repeat_interleave(128, -1)[..., :k], b.value * of_b, 2.0**-11)
    if a.tensor.dtype in DTYPES.values():
        if isinstance(scale_a, Input) and scale_a.tensor.dim() == 1:
            scale_a = Input(scale_a.tensor[:, None])
        # The tensor cores of sm_90 keep about 14 bits of a sum of FP8 products.
        return product(a.value, b.value, 2.0**-11) * scale_a * scale_b
    of_b = scale_b.tensor.mT if scale_b.tensor.dim() == b.tensor.dim() else scale_b.tensor
    return product(dequantised(a.tensor, scale_a.tensor), dequantised(b.tensor.mT, of_b).mT, 2.0**-20)


def by_groups(multiply, offsets):
    """Stacks `multiply(group, rows)` of every group. The last offset must be the number of rows."""
    ends = offsets.tensor.tolist()
    parts = [multiply(group, slice(start, ends[group])) for group, start in enumerate([0, *ends[:-1]])]
    return Bounded(torch.cat([part.value for part in parts]), torch.cat([part.error for part in parts]), 0)


def grouped_matmul(a, b, offsets):
    return by_groups(lambda group, rows: Input(a.tensor[rows]) @ Input(b.tensor[group]), offsets)


def scaled_grouped_matmul(a, b, scale_a, scale_b, offsets):
    def multiply(group, rows):
        operands = a.tensor[rows], b.tensor[group], scale_a.tensor[rows], scale_b.tensor[group]
        return scaled_matmul(*map(Input, operands))

    return by_groups(multiply, offsets)


def chunk(x, chunks, axis=-1):
    if isinstance(x, Input):
        return [*map(Input, x.tensor.chunk(chunks, axis))]
    halves = zip(x.value.chunk(chunks, axis), x.error.chunk(chunks, axis), strict=True)
    return [Bounded(value, error, 0) for value, error in halves]


def increasing(function, ulps=4):
    def apply(x):
        result = between(function(x.low), function(x.high))
        return Bounded(result.value, result.error, ulps)

    return apply


def absolute(x):
    """The lower bound stops at zero, or a logarithm of it would be NaN where the error is large."""
    return between((x.value.abs() - x.error).clamp(min=0), x.value.abs() + x.error)


def log(x):
    result = increasing(torch.log)(x)
    return Bounded(result.value, result.error + ULP)


def where(condition, x, y):
    x, y = bounded(x), bounded(y)
    surely, never = (condition.low > 0) | (condition.high < 0), (condition.low == 0) & (condition.high == 0)
    low = torch.where(surely, x.low, torch.where(never, y.low, torch.minimum(x.low, y.low)))
    return between(low, torch.where(surely, x.high, torch.where(never, y.high, torch.maximum(x.high, y.high))))


def reduce_sum(x, axis=-1):
    error = (x.error + 16 * ULP * x.value.abs()).sum(axis, keepdim=True)
    result = Bounded(x.value.sum(axis, keepdim=True), error)
    result.dtype = torch.float32
    return result


def amax(x, axis=-1):
    result = between(x.low.amax(axis, keepdim=True), x.high.amax(axis, keepdim=True))
    result.dtype = torch.float32
    return result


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


class BlockScaled(Quantised):
    def check(self, values, scales):
        def blocks(bound):
            padded = torch.nn.functional.pad(bound.expand(values.shape), (0, -values.shape[-1] % 128))
            return padded.unflatten(-1, (-1, 128))

        low, high = blocks(self.x.low), blocks(self.x.high)
        least = torch.maximum(low, -high).clamp(min=1e-10).amax(-1) / 448 * (1 - 2 * ULP)
        most = torch.maximum(-low, high).clamp(min=1e-10).amax(-1) / 448 * (1 + 2 * ULP)
        assert_within(scales.double(), least, most)
        slack = 4 * ULP * torch.maximum(-low, high)
        bounds = (rounded(bound / scales[..., None], values.dtype) for bound in (low - slack, high + slack))
        assert_within(values.double(), *(bound.flatten(-2)[..., : values.shape[-1]] for bound in bounds))


minimum, maximum = extreme(torch.minimum), extreme(torch.maximum)
FUNCTIONS = DTYPES | {
    "scaled_matmul": scaled_matmul,
    "grouped_matmul": grouped_matmul,
    "scaled_grouped_matmul": scaled_grouped_matmul,
    "chunk": chunk,
    "sum": reduce_sum,
    "amax": amax,
    "where": where,
    "log": log,
    "sqrt": increasing(torch.sqrt),
    "rsqrt": lambda x: -increasing(lambda y: -y.rsqrt())(x),
    "erf": smooth(torch.erf, 1.2),
    "to_block_scaled_fp8": BlockScaled,
    "minimum": minimum,
    "maximum": maximum,
    "clamp": lambda x, low, high: minimum(maximum(x, low), high),
    "relu": lambda x: maximum(x, 0.0),
    "abs": absolute,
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
