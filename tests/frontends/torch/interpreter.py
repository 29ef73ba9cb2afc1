"""Works a fusion's expression out with PyTorch, so that a rewritten graph can run where there is no GPU."""

import ast
import json

import torch
from torch.nn import functional

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def tensor(x):
    return x if torch.is_tensor(x) else torch.tensor(float(x))


def wide(x):
    return x if x.dtype is torch.float64 else x.float()


UNARY = "abs", "exp", "log", "sqrt", "rsqrt", "erf", "tanh", "sigmoid", "relu"
FUNCTIONS = {name: getattr(torch, name) for name in UNARY} | {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    # A constant is a bound, and takes no share of the gradient at a tie.
    "minimum": lambda x, y: torch.minimum(x, y) if y.dim() or y.requires_grad else x.clamp(max=y.item()),
    "maximum": lambda x, y: torch.maximum(x, y) if y.dim() or y.requires_grad else x.clamp(min=y.item()),
    "pow": torch.pow,
    "where": lambda condition, x, y: torch.where(condition != 0, x, y),
    "sum": lambda x, axis=-1: x.sum(int(axis), keepdim=True),
    "amax": lambda x, axis=-1: x.amax(int(axis), keepdim=True),
    "chunk": lambda x, chunks, axis=-1: x.chunk(int(chunks), int(axis)),
}


class AsFusionsMeanIt(ast.NodeTransformer):
    """A comparison gives a number, and `.T` swaps the last two dimensions."""

    def visit_Compare(self, node):
        return ast.Call(ast.Name("number", ast.Load()), [self.generic_visit(node)], [])

    def visit_Attribute(self, node):
        return ast.Attribute(self.visit(node.value), "mT", ast.Load())


def evaluate(expression, inputs):
    """Returns the outputs in f32, or in f64 for such inputs, each with the dtype of its final cast or None."""
    casts = {}

    def cast(x, dtype):
        result = tensor(x).to(dtype).to(wide(tensor(x)).dtype)
        casts[id(result)] = dtype, result
        return result

    names = {name: lambda *xs, f=f: f(*map(tensor, xs)) for name, f in FUNCTIONS.items()}
    names |= DTYPES | {"cast": cast, "number": lambda x: tensor(x).float(), "inf": torch.inf, "nan": torch.nan}
    names |= {name: wide(x) if torch.is_tensor(x) else x for name, x in inputs.items()}
    *statements, outputs = map(str.strip, expression.split(";"))
    tree = AsFusionsMeanIt().visit(ast.parse("\n".join([*statements, f"outputs = ({outputs},)"])))
    with torch.autocast("cpu", enabled=False):
        exec(compile(ast.fix_missing_locations(tree), "<fusion>", "exec"), names)
    return [(x, casts.get(id(x), [None])[0]) for x in names["outputs"]]


def run_spec(tensors, spec):
    """Stands in for the operator `preheat::fused`."""
    fields = json.loads(spec)
    outputs = evaluate(fields["expression"], dict(zip(fields["inputs"], tensors, strict=True)))
    return [x.to(dtype or tensors[0].dtype, copy=True).contiguous() for x, dtype in outputs]
