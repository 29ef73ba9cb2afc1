"""`fuse` of functions that use `torch.*` and `torch.nn.functional.*`, and of modules."""

import copy
import functools
import operator
import pickle

import interpreter
import pytest
import torch
from compiling import as_list, check, random
from torch import nn
from torch.nn import functional

import preheat
from preheat._torch_functions import FUNCTIONS

SHAPES = (24, 16), (32, 16), (32,), (24, 32)


def each_of(module, names, call):
    return {name: functools.partial(call, getattr(module, name)) for name in names.split()}


def update_under_two_names(h, r):
    other = h
    h += r
    h *= 2
    kept = mask = h > 0
    mask &= r > 0
    return torch.where(kept, other * h, r)


def update_a_half(h, r):
    gate, up = h.chunk(2, -1)
    return functional.silu(gate, inplace=True) * up


# Each is given a linear layer's result and a tensor of the same shape.
EPILOGUES = {
    **each_of(torch, "abs exp exp2 erf tanh sigmoid neg square", lambda f, h, r: f(h)),
    **each_of(torch, "log sqrt rsqrt reciprocal", lambda f, h, r: f(h * h + 1)),
    **each_of(torch, "minimum maximum mul div", lambda f, h, r: f(h, r)),
    **each_of(torch, "lt le gt ge eq ne", lambda f, h, r: f(h, other=r) * h),
    **each_of(functional, "relu silu gelu glu leaky_relu elu softplus mish", lambda f, h, r: f(h * 12)),
    **each_of(functional, "hardtanh relu6 hardsigmoid hardswish", lambda f, h, r: f(h * 4)),
    "add": lambda h, r: torch.add(input=h, other=r, alpha=2),
    "sub": lambda h, r: torch.sub(1, h).sub(r, alpha=0.5),
    "pow": lambda h, r: torch.pow(2, h) + h.pow(2),
    "clamp": lambda h, r: torch.clamp(h, max=0.5) + h.clamp(-1, 1),
    "clip": lambda h, r: h.clip(min=r),
    "clamp_min": lambda h, r: h.clamp_min(0.25),
    "clamp_max": lambda h, r: h.clamp_max(0.25),
    "where": lambda h, r: torch.where(r > 0, h, 2.0) + h.where(r < 0, r),
    "masked_fill": lambda h, r: h.masked_fill(r > 0, -3),
    "chunk": lambda h, r: torch.chunk(h, 2, dim=-1)[1] * h.chunk(2, -1)[0],
    "sum": lambda h, r: (torch.sum(h, -1, keepdim=True), h.sum(dim=0, keepdim=True)),
    "amax": lambda h, r: torch.amax(h, dim=-1, keepdim=True),
    "dropout": lambda h, r: functional.dropout(h, 0.5, training=False),
    "contiguous": lambda h, r: h.contiguous(),
    "options": lambda h, r: (
        functional.gelu(h, approximate="tanh") + functional.leaky_relu(h, 0.2) + functional.softplus(h, 2, 1),
        functional.elu(h, alpha=0.5) + functional.hardtanh(h, -0.5, 0.25),
    ),
    "inplace": lambda h, r: functional.relu(h, inplace=True) + h,
    "two names": update_under_two_names,
    "a half in place": update_a_half,
    "logic": lambda h, r: torch.where((h > 0) & ~(r > 0) | (h < -1), h, r),
}
MATMULS = {
    "linear": lambda x, w, bias, r: functional.linear(x, weight=w, bias=bias),
    "matmul": lambda x, w, bias, r: torch.matmul(x, w.mT),
    "mm": lambda x, w, bias, r: x.mm(torch.t(w)),
    "t": lambda x, w, bias, r: x @ w.t(),
    "transpose": lambda x, w, bias, r: x @ w.transpose(-2, -1),
    "addmm": lambda x, w, bias, r: torch.addmm(r, x, w.T, beta=0.5, alpha=2),
}
BATCHED = {
    "bmm": lambda x, w, bias, r: torch.bmm(x, w.mT),
    "baddbmm": lambda x, w, bias, r: torch.baddbmm(r, x, w.mT, beta=0),
}
CASES = MATMULS | BATCHED | {
    name: lambda x, w, bias, r, epilogue=epilogue: epilogue(functional.linear(x, w, bias), r)
    for name, epilogue in EPILOGUES.items()
}  # fmt: skip


def assert_computes(fusion, function, inputs, extra=()):
    named = dict(zip(fusion.inputs, [*inputs, *extra], strict=True))
    found = [y for y, _ in interpreter.evaluate(str(fusion), named)]
    torch.testing.assert_close(found, as_list(function(*inputs)), atol=1e-6, rtol=1e-6)


def test_every_function_has_a_case():
    assert FUNCTIONS.keys() <= CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_a_function_means_what_it_does_in_pytorch(name):
    shapes = [(2, *shape) for shape in SHAPES] if name in BATCHED else SHAPES
    assert_computes(preheat.fuse(CASES[name]), CASES[name], random("cpu", *shapes, dtype=torch.float64))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: (x @ w.T).float(),
        lambda x, w: functional.silu((x @ w.T).float()) + 1,
        lambda x, w: functional.silu((x @ w.T).to(torch.float32)).to(x.dtype),
        lambda x, w: (x @ w.T).half().type_as(w),
        lambda x, w: (x.float() @ w.float().T).relu(),
        lambda x, w: (x @ w.T).float().exp().to(dtype=torch.float16),
        lambda x, w: (x @ w.T).float().bfloat16() * 2,
        lambda x, w: functional.relu((x @ w.T).half()) * 2,
        lambda x, w: (h := x @ w.T).half() + h.bfloat16(),
        lambda x, w: (h := x @ w.T).half() * ((h > 0) & (h < 1)),
        lambda x, w: (h := x @ w.T) * (h.float() > 0),
    ],
)
def test_an_output_has_the_dtype_that_pytorch_gives_it(function):
    inputs = random("meta", *SHAPES[:2], requires_grad=True)
    assert preheat.fuse(function)(*inputs).dtype == function(*inputs).dtype


WEIGHT = torch.ones(4, 4)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, w: torch.softmax(x @ w, -1), "cannot compute PyTorch's `softmax`; it has abs, "),
        (lambda x, w: torch.div(x @ w, 2, rounding_mode="floor"), "cannot compute `div` with these arguments"),
        (lambda x, w: torch.sum(x @ w, -1), "with keepdim=True"),
        (lambda x, w: (x @ w).sum(-1, keepdim=False), "with keepdim=True"),
        (lambda x, w: x @ w.transpose(0, 1), "only the dimensions -2 and -1"),
        (lambda x, w: functional.dropout(x @ w), "only in eval mode"),
        (lambda x, w, r: x @ w + functional.relu(r, inplace=True), "cannot change its inputs"),
        (lambda x, w, r: (x @ w).to(r.dtype), "only the dtype of a matmul's operand"),
        (lambda x, w: (x @ w).sum(-1).to(x.dtype), "sum gives f32"),
        (lambda x, w: (functional.relu((h := x @ w).to(x.dtype), inplace=True), h), "changed in place"),
        (lambda x, w: (functional.relu((h := x @ w).chunk(2, -1)[0], inplace=True), h), "changed in place"),
        (lambda x, w: (operator.imul((h := x @ w).T, 2), h), "changed in place"),
        (lambda x, w: (operator.imul((g := (x @ w).chunk(2, -1)[0]).contiguous(), 2), g), "changed in place"),
        (lambda x, w: (x @ w).to("cuda"), "cannot cast to cuda"),
        (lambda x: functional.linear(x, WEIGHT), "a value of the type Tensor; it can use only its arguments"),
        (lambda x, w: WEIGHT + x @ w, "a value of the type Tensor; it can use only its arguments"),
    ],
)
def test_what_a_fusion_cannot_do_is_named(function, message):
    with pytest.raises(preheat.InvalidArgumentError, match=message):
        preheat.fuse(function)


@pytest.mark.parametrize("function", [functional.relu6, functional.hardtanh, functional.softplus])
def test_values_and_gradients_at_the_bounds_and_in_the_tails(function):
    w = torch.tensor([[-30, -17, -9, -7, -1, 0, 1, 6, 30.0]], requires_grad=True)
    ((found, _),) = interpreter.evaluate(
        str(preheat.fuse(lambda x, w: function(x @ w))), {"x": torch.ones(1, 1), "w": w}
    )
    ours, theirs = ([y, *torch.autograd.grad(y.sum(), w)] for y in (found, function(w)))
    torch.testing.assert_close(ours, theirs, atol=0, rtol=2e-4)


def masked(x, w, mask):
    return torch.tanh(x @ w.T).masked_fill(mask, -3) * torch.where(~mask, 2, 1)


def test_a_bool_can_be_a_condition_and_nothing_else():
    inputs = "bf16[24,16]", "bf16[32,16]", "bool[24,32]"
    assert preheat.fuse(masked, arch="sm_90").explain(*inputs).executor == "hopper"
    for expression in "x @ w.T * m", "where(m, m, x @ w.T)", "where(m > 0.5, x @ w.T, 0)":
        with pytest.raises(preheat.InvalidArgumentError, match="a bool can only be a condition"):
            preheat.fuse(expression, inputs=["x", "w", "m"], arch="sm_90").explain(*inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("force", ["hopper", "portable"])
@pytest.mark.parametrize("shape", [(24, 32), (32,), (24, 1)])
def test_a_mask_of_bool_in_both_passes(cuda, force, shape):
    inputs = [*random(cuda, *SHAPES[:2], requires_grad=True), torch.rand(shape, device=cuda) > 0.5]
    check(masked, preheat.fuse(masked, force=force), inputs)


def test_a_missing_attribute_is_named():
    with pytest.raises(AttributeError, match="a traced value has no `shape`"):
        preheat.fuse(lambda x, w: x @ w / x.shape[-1])


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up, self.unused = nn.Linear(16, 32), nn.Linear(16, 32, bias=False), nn.Linear(1, 1)
        self.activation = nn.Sequential(nn.SiLU(inplace=True), nn.Dropout(0.0))
        self.register_buffer("out", torch.rand(32))

    def forward(self, x, residual, factor=2):
        return self.activation(self.gate(x)) * self.up(x) * (factor + self.out) + residual


def test_a_modules_tensors_become_inputs():
    module = Gated().double()
    fused = preheat.fuse(module)
    assert fused.fusion.inputs == ("x", "residual", "gate_weight", "gate_bias", "up_weight", "_out")
    tensors = module.gate.weight, module.gate.bias, module.up.weight, module.out
    assert_computes(fused.fusion, module, random("cpu", (24, 16), (24, 32), dtype=torch.float64), tensors)


def test_a_fused_module_takes_the_place_of_its_module():
    module = Gated()
    model = nn.ModuleDict({"layer": preheat.fuse(module)})
    assert [*model.state_dict()] == [f"layer.{name}" for name in module.state_dict()]
    for each in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        layer = each.to("meta", torch.bfloat16).eval().layer
        x, residual = random("meta", (24, 16), (24, 32))
        torch.compile(layer, backend="aot_eager", fullgraph=True)(x, residual=residual).sum().backward()
        assert layer.up.weight.grad.shape == (32, 16)
        assert layer.unused.weight.grad is None
    assert module.up.weight is model.layer.up.weight
    with pytest.raises(preheat.InvalidArgumentError, match="takes x, residual; other parameters keep their defaults"):
        layer(x, residual, 3)


def test_dropout_is_not_lost_by_a_change_of_mode():
    fused = preheat.fuse(nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.5)).eval())
    assert str(fused.fusion) == "input @ _0_weight.T + _0_bias"
    with pytest.raises(preheat.InvalidArgumentError, match="only in eval mode"):
        fused.train()


def test_a_fused_module_has_its_modules_attributes():
    assert preheat.fuse(nn.Linear(8, 24)).out_features == 24


def test_a_compiled_module_can_be_fused():
    module = nn.Linear(8, 8)
    module.compile(backend="eager")
    assert str(preheat.fuse(module).fusion) == "input @ weight.T + bias"


def test_a_residual_is_updated_only_within_the_function():
    def layer(x, w, r):
        before = r
        r += x @ w.T
        return r * before

    assert preheat.fuse(layer).key == preheat.fuse("h = r + x @ w.T; h * h", inputs=["x", "w", "r"]).key


def test_a_parametrization_is_named():
    with pytest.raises(preheat.InvalidArgumentError, match="cannot compute PyTorch's `_weight_norm`"):
        preheat.fuse(nn.utils.parametrizations.weight_norm(nn.Linear(8, 8)))


def test_a_hook_is_not_lost():
    module = nn.Sequential(nn.Linear(8, 8))
    module[0].register_forward_hook(print)
    with pytest.raises(preheat.InvalidArgumentError, match="the module 0 has hooks"):
        preheat.fuse(module)


@pytest.mark.gpu
def test_a_fused_module_trains(cuda):
    module = Gated().to(cuda, torch.bfloat16)
    fused, inputs = preheat.fuse(module), random(cuda, (24, 16), (24, 32), requires_grad=True)
    weights = [module.gate.weight, module.gate.bias, module.up.weight]
    found, expected = (torch.autograd.grad(each(*inputs).square().sum(), weights + inputs) for each in (fused, module))
    assert all((ours - theirs).norm() < 0.02 * theirs.norm() for ours, theirs in zip(found, expected, strict=True))
