"""Seeded random fusions. They need no GPU: each input is described, as the `fuse` command would have it."""

import random
from dataclasses import dataclass, field

LAYER = "silu(x @ w.T + bias) * r"
TILES = ["128x256", "128x192", "128x128", "128x64", "64x128", "64x64", "64x32"]
NEW_TILES = ["128x224", "128x160", "128x96", "64x160", "64x96"]  # Packs from earlier releases lack these.
CLUSTERS = ["1x1", "2x1", "1x2"]
ELEMENTS = ["f32", "f16", "bf16", "bf16", "e4m3", "e5m2"]
UNARY = ["-{}", "abs({})", "exp(minimum({}, 2))", "tanh({})", "sigmoid({})", "relu({})", "silu({})", "gelu({})"]
UNARY += ["gelu_tanh({})", "clamp({}, -1.5, 2)", "0.75 * {}", "1 - {}", "2 / (abs({}) + 1)"]
BINARY = ["{} + {}", "{} - {}", "{} * {}", "{} / (abs({}) + 0.5)", "minimum({}, {})", "maximum({}, {})"]


@dataclass
class Case:
    expression: str = ""
    inputs: dict = field(default_factory=dict)  # Each is a dtype and a shape, or None for a number.
    is_aligned: bool = True
    offsets: list | None = None  # The values of the input of that name, in a grouped matmul.

    def described(self):
        return {name: f"{of[0]}{list(of[1])}" if of else "number" for name, of in self.inputs.items()}


def random_matmul(rng, case, batch, m, n, k):
    kind = rng.choice(["f16", "bf16", "bf16", "fp8", "nvfp4"] if k % 16 == 0 else ["f16", "bf16", "fp8"])
    of_a, of_b = rng.choice([(batch, batch), (batch, ()), (batch, ()), ((), batch)])
    if kind == "nvfp4":
        case.inputs |= {"a": ("e2m1x2", (*of_a, m, k // 2)), "b": ("e2m1x2", (*of_b, n, k // 2))}
        blocked = rng.random() < 0.5
        for name, own, rows in [("sa", of_a, m), ("sb", of_b, n)]:
            shape = (-(-rows // 128) * -(-k // 64) * 512,) if blocked else (rows, k // 16)
            case.inputs[name] = ("e4m3", own + shape)
        return f"scaled_matmul(a, b.T, sa, sb{'' if blocked else '.T'}) / 64"
    usual = 0.9 if kind == "fp8" else 0.5
    along_a, along_b = rng.random() < usual, rng.random() < usual
    for name, shape in [("a", of_a + ((m, k) if along_a else (k, m))), ("b", of_b + ((n, k) if along_b else (k, n)))]:
        case.inputs[name] = (rng.choice(["e4m3", "e4m3", "e5m2"]) if kind == "fp8" else kind, shape)
    a, b = "a" if along_a else "a.T", "b.T" if along_b else "b"
    if kind != "fp8":
        return f"{a} @ {b} / 8"
    for name, shapes in [("sa", [(), (m,), (m, 1), (*batch, m, 1)]), ("sb", [(), (n,), (1, n)])]:
        case.inputs[name] = rng.choice([None, *(("f32", shape) for shape in shapes)])
    return f"scaled_matmul({a}, {b}, sa, sb) / 8"


def random_case(seed):
    rng = random.Random(seed)
    case = Case(is_aligned=rng.random() < 0.75)
    step = 32 if case.is_aligned and rng.random() < 0.5 else 1
    steps = step, max(step, rng.choice([1, 16, 16])), step
    m, n, k = (step * rng.randint(1, rng.choice([40, 300, 900]) // step) for step in steps)
    batch = rng.choice([(), (), (), (3,), (2, 2)])
    values, lines = ["h"], [f"h = {random_matmul(rng, case, batch, m, n, k)}"]
    for step in range(rng.randint(0, 8)):
        operand, choice = rng.choice([values[-1], *values[-3:]]), rng.random()
        if choice < 0.3:
            text = rng.choice(UNARY).format(operand)
        elif choice < 0.4:
            text = f"cast({operand}, {rng.choice(ELEMENTS)})"
        elif choice < 0.55:
            text = rng.choice(BINARY).format(operand, rng.choice(values))
        else:
            shapes = [(), (n,), (n,), (m, 1), (m, n), (*batch, m, n), (*batch, m, n), (*batch, 1, n), (*batch, m, 1)]
            case.inputs[f"x{step}"] = rng.choice([None, *((rng.choice(ELEMENTS), shape) for shape in shapes)])
            text = rng.choice(BINARY).format(*rng.sample([operand, f"x{step}"], 2))
        values.append(f"v{step}")
        lines.append(f"{values[-1]} = {text}")
    forms = ["{}", "{}", *(f"cast({{}}, {dtype})" for dtype in ELEMENTS)]
    forms += ["to_nvfp4({})", "to_blocked_nvfp4({})"] * 2 if n % 16 == 0 else []
    outputs = [
        rng.choice(forms).format(value) for value in [values[-1], *rng.choices(values, k=rng.choice([0, 0, 1, 2]))]
    ]
    case.expression = "; ".join([*lines, ", ".join(outputs)])
    return case


MORE_UNARY = ["sqrt(abs({}) + 0.5)", "rsqrt(abs({}) + 1)", "log(abs({}) + 0.5)", "erf({})", "clamp({}, -3, 3) ** 3"]
MORE_UNARY += ["(minimum(abs({}), 4) + 0.5) ** 1.7", "silu({})", "-{}"]
MORE_BINARY = ["where({0} > {1}, {0}, 2 * {1})", "({} <= {}) + 1", "({0} != {1}) * {0}", "{} * {}", "{} + {}"]


def random_offsets(rng, m, groups):
    """Some groups are empty, and the others are of very different sizes."""
    cuts = [rng.choice([0, m, rng.randint(0, m), rng.randint(0, m), rng.randint(0, m // 8)]) for _ in range(groups - 1)]
    return [*sorted(cuts), m]


def random_product(rng, case, name, leading, n, k, scaling):
    """Returns the text of `a` times the weight `name`, whose dimensions before its last two are `leading`."""
    dtype = case.inputs["a"][0]
    along_k = dtype == "e4m3" or rng.random() < 0.8
    case.inputs[name] = (dtype, (*leading, n, k) if along_k else (*leading, k, n))
    b = f"{name}.T" if along_k else name
    if scaling:
        shape = (-(-k // 128), -(-n // 128)) if scaling == "blocks" else (1, n)
        case.inputs[f"s{name}"] = ("f32", (*leading, *shape))
    if case.offsets:
        return f"scaled_grouped_matmul(a, {b}, sa, s{name}, offsets)" if scaling else f"grouped_matmul(a, {b}, offsets)"
    return f"scaled_matmul(a, {b}, sa, s{name})" if scaling else f"(a @ {b})"


def random_matmuls(rng, case, batch, m, n, k, scaling):
    """Returns statements that assign `h`, from one product or from the two of a gated layer."""
    case.inputs["a"] = ("e4m3" if scaling else rng.choice(["f16", "bf16"]), (*batch, m, k))
    if scaling:
        case.inputs["sa"] = ("f32", (*batch, m, -(-k // 128) if scaling == "blocks" else 1))
    leading = (len(case.offsets),) if case.offsets else rng.choice([(), batch])
    gating = rng.choice(["", "", "two", "stacked" if scaling != "blocks" or n % 128 == 0 else "two"])
    first = random_product(rng, case, "b", leading, 2 * n if gating == "stacked" else n, k, scaling)
    if gating == "two":
        return [f"h = silu({first} / 8) * ({random_product(rng, case, 'c', leading, n, k, scaling)} / 8)"]
    if gating == "stacked":
        case.inputs["stacked"] = ("bf16", rng.choice([(2 * n,), (m, 1), (m, 2 * n)]))
        return [f"g, u = chunk({first} / 8 + stacked, 2)", "h = silu(g) * u"]
    return [f"h = {first} / 8"]


def random_model_case(seed):
    """Returns a fusion that may be gated, grouped or block-scaled, and may have reductions."""
    rng = random.Random(seed)
    case = Case(is_aligned=rng.random() < 0.85)
    scaling = rng.choice(["", "", "", "rows", "blocks", "blocks"])
    m = rng.randint(1, rng.choice([1, 20, 150, 700]))
    step = rng.choice([16, 16, 128]) if case.is_aligned else 1
    n, k = step * rng.randint(1, 700 // step), rng.choice([1, 16]) * rng.randint(9, 90) + 128
    batch = rng.choice([(), (), (), (3,)])
    if rng.random() < 0.35:
        batch, case.offsets = (), random_offsets(rng, m, rng.choice([1, 3, 8, 70]))
        case.inputs["offsets"] = ("i32", (len(case.offsets),))
    values, lines = ["h"], random_matmuls(rng, case, batch, m, n, k, scaling)
    for step in range(rng.randint(0, 4)):
        if rng.random() < 0.5:
            text = rng.choice(MORE_UNARY).format(values[-1])
        else:
            case.inputs[f"x{step}"] = (rng.choice(["f32", "bf16"]), rng.choice([(n,), (m, 1), (*batch, m, n)]))
            text = rng.choice(MORE_BINARY).format(values[-1], f"x{step}")
        values.append(f"v{step}")
        lines.append(f"{values[-1]} = {text}")
    forms = ["{}", "{}", "cast({}, f32)", "sum({}, -1)", "sum({}, -2)", "amax({}, -1)", "amax({}, -2)"]
    forms += ["cast(sum({}), bf16)", "to_block_scaled_fp8({})"]
    outputs = [rng.choice(forms).format(value) for value in [values[-1], *rng.choices(values, k=rng.randint(0, 2))]]
    case.expression = "; ".join([*lines, ", ".join(outputs)])
    return case
