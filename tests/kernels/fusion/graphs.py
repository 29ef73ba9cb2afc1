"""Seeded random fusions. They need no GPU: each input is described, as the `fuse` command would have it."""

import random
from dataclasses import dataclass, field

LAYER = "silu(x @ w.T + bias) * r"
TILES = ["128x256", "128x192", "128x128", "128x64", "64x128", "64x64", "64x32"]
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
