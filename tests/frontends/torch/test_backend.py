"""What the back end fuses and what it leaves, and that the results stay right, on the CPU and on a GPU."""

import pytest
import torch
from compiling import check, compiled, decisions, random
from torch.nn import functional

import preheat

M, K, N = 48, 64, 96
X, W, BIAS, R = (2, M // 2, K), (N, K), (N,), (2, M // 2, N)


def fused(found, backward=False):
    return [each.expression for each in found if each.expression and each.backward == backward]


def after_linear(epilogue):
    return lambda x, w, bias, r: epilogue(functional.linear(x, w, bias), r)


EPILOGUES = {
    "gelu": lambda h, r: functional.gelu(h),
    "gelu_tanh": lambda h, r: functional.gelu(h, approximate="tanh"),
    "silu": lambda h, r: functional.silu(h) * r,
    "relu": lambda h, r: functional.relu(h) + r,
    "leaky_relu": lambda h, r: functional.leaky_relu(h, 0.1),
    "squared_relu": lambda h, r: functional.relu(h) ** 2,
    "soft_cap": lambda h, r: 30 * torch.tanh(h / 30),
    "alpha": lambda h, r: torch.sub(r, h, alpha=0.25),
    "clamp": lambda h, r: h.clamp(-1, 1.5) - r,
    "extremes": lambda h, r: torch.minimum(h, r) * torch.maximum(-h, r),
    "roots": lambda h, r: (h * h + 1).sqrt() + (h.abs() + 1).rsqrt() + (h * h + 2).log() + (h * h + 1) ** 0.3,
    "select": lambda h, r: torch.where(r > 0.1, torch.sigmoid(h), 2 / (3 + h.exp())),
    "wide": lambda h, r: h.float() * r,
    "two_outputs": lambda h, r: (h + r, torch.tanh(h)),
}


@pytest.mark.parametrize("name", EPILOGUES)
def test_an_epilogue_is_fused_whole(device, name):
    function = after_linear(EPILOGUES[name])
    (decision,) = decisions(function, device, random(device, X, W, BIAS, R))
    assert decision.expression, decision.reason
    assert decision.operands == f"bfloat16[{M}, {K}] @ [{K}, {N}]"


@pytest.mark.parametrize("name", ["silu", "relu"])
def test_the_backward_graph_is_fused_too(device, name):
    def mlp(x, w, bias, r, down):
        return functional.linear(after_linear(EPILOGUES[name])(x, w, bias, r), down)

    found = decisions(mlp, device, random(device, X, W, BIAS, R, (K, N), requires_grad=True))
    assert len(fused(found)) == 1
    assert len(fused(found, backward=True)) == 1


@pytest.mark.parametrize("training", [False, True])
def test_a_gated_pair_is_one_kernel(device, training):
    def gated(x, gate, up):
        return functional.silu(functional.linear(x, gate)) * functional.linear(x, up)

    found = decisions(gated, device, random(device, X, W, W, requires_grad=training))
    first, second = fused(found)
    assert first == second
    assert first.count("@") == 2
    assert first.count("cast(") == (3 if training else 1), "only training stores the two products"


@pytest.mark.parametrize("split", [lambda h: h.chunk(2, -1), lambda h: (h[..., N // 2 :], h[..., : N // 2])])
def test_a_stacked_weight_is_split_in_the_kernel(device, split):
    def gated(x, w, bias):
        gate, up = split(functional.linear(x, w, bias))
        return functional.silu(gate) * up

    (expression,) = fused(decisions(gated, device, random(device, X, W, BIAS)))
    assert expression.count("chunk(") == 2


@pytest.mark.parametrize("shape", [(), (1, 1, N), (2, M // 2, 1), R])
def test_each_kind_of_broadcast(device, shape):
    assert fused(decisions(lambda x, w, s: (x @ w.T * s).tanh(), device, random(device, X, W, shape)))


def test_a_batch_with_either_layout(device):
    inputs = random(device, (3, M, K), (3, N, K), (3, M, N))
    assert fused(decisions(lambda a, b, r: torch.relu(a @ b.mT) * r, device, inputs))
    inputs[0] = inputs[0].mT.contiguous().mT
    assert fused(decisions(lambda a, b, r: torch.relu(a @ b.mT) * r, device, inputs))


def test_addmm_with_factors(device):
    def function(c, a, b):
        return torch.addmm(c, a, b, beta=0.5, alpha=2).relu(), torch.addmm(
            c / 0, b.T, a.T[:, :1].repeat(1, N), beta=0
        ).tanh()

    assert len(fused(decisions(function, device, random(device, (N,), (M, K), (K, N))))) == 2


@pytest.mark.parametrize("reduce", [lambda h: h.sum(-1), lambda h: h.sum((0, 1), keepdim=True), lambda h: h.amax(-1)])
def test_a_reduction_needs_no_product_in_memory(device, reduce):
    (expression,) = fused(decisions(lambda x, w: reduce((x @ w.T).relu()), device, random(device, X, W)))
    assert expression.count("cast(") == 1


EXTREMES = {
    "its gradient": (lambda h: h.relu().float().amax((0, 1)), True),
    "a norm's gradient": (lambda h: torch.linalg.vector_norm(h.float(), torch.inf, -1), True),
    "a gather": (lambda h: h.relu().float()[:, torch.arange(8, device=h.device).view(2, 4)].amax(2), True),
    "a median": (lambda h: h.relu().float().median(), True),
    "a mask by max": (lambda h: (h.float() == h.float().max(-1, keepdim=True).values).float(), False),
    "a mask": (lambda h: (h.float() == h.float().amax(-1, keepdim=True)).float(), False),
}


@pytest.mark.parametrize("name", EXTREMES)
def test_a_maximum_that_is_searched_for_keeps_its_bits(device, name):
    epilogue, training = EXTREMES[name]
    inputs = random(device, X, W, BIAS, requires_grad=training)
    first, *_ = decisions(lambda x, w, bias: epilogue(functional.linear(x, w, bias)), device, inputs)
    assert "leads to a maximum" in first.reason


def test_a_fusion_stops_before_a_normalisation(device):
    def block(x, w, r, down):
        h = functional.linear(x, w) + r
        return h, functional.rms_norm(h, [N], eps=1e-6) @ down

    assert fused(decisions(block, device, random(device, X, W, R, (N, K)))) == ["cast(x @ w.T + in2, bf16)"]


def test_a_deep_product_of_few_rows_is_taken_with_nothing_after_it(device):
    assert fused(decisions(functional.linear, device, random(device, (4, 2048), (N, 2048)))) == ["cast(x @ w.T, bf16)"]


def test_dropout_stays_with_inductor(device):
    with preheat.TorchReport() as report:
        compiled(lambda x, w: functional.dropout(x @ w.T), device)(*random(device, X, W, requires_grad=True))
    assert [each.expression for each in report.decisions] == [""]


def test_a_value_that_depends_on_the_product_is_no_input(device):
    def function(x, w):
        h = (x @ w.T).tanh()
        return h * h.flip(-1).cumsum(-1)

    assert fused(decisions(function, device, random(device, X, W))) in ([], ["cast(tanh(x @ w.T), bf16)"])


def test_an_input_that_is_overwritten_is_read_first(device):
    def step(x, w, state):
        y = functional.silu(x @ w.T) * state
        state.add_(y)
        return y

    x, w, state = random(device, X, W, R)
    ours, theirs = state.clone(), state.clone()
    with preheat.TorchReport() as report:
        torch.testing.assert_close(compiled(step, device)(x, w, ours), step(x, w, theirs), atol=0.05, rtol=0.05)
    torch.testing.assert_close(ours, theirs, atol=0.05, rtol=0.05)
    assert fused(report.decisions)


LEFT = {
    "nothing to fuse it with; its result goes to the graph's outputs": (lambda x, w: x @ w.T, [X, W]),
    "nothing to fuse it with; a fusion has no such sin": (lambda x, w: (x @ w.T).sin(), [X, W]),
    "broadcasts an operand along only some": (lambda x, w, p: x @ w.T + p, [X, W, R[1:]]),
    "`portable` is slower than cuBLAS, and hopper says: ": (lambda x, w: (x @ w.T).relu(), [(M, K + 1), (N, K + 1)]),
    "an operand is not dense": (lambda x, w: (x[:, ::2] @ w.T).relu(), [(M, 2 * K), W]),
    "operands are f16 or bf16": (lambda x, w: (x.float() @ w.float().T).relu(), [X, W]),
}


@pytest.mark.parametrize("reason", LEFT)
def test_what_is_left_has_its_reason(device, reason):
    function, shapes = LEFT[reason]
    (decision,) = decisions(function, device, random(device, *shapes))
    assert not decision.expression
    assert reason in decision.reason


def test_one_graph_serves_all_sizes(device):
    function = after_linear(EPILOGUES["silu"])
    candidate = compiled(function, device, dynamic=True)
    with preheat.TorchReport() as report:
        for batch, rows, columns in (2, 24, 96), (3, 100, 136), (5, 7, 32):
            shapes = (batch, rows, K), (columns, K), (columns,), (batch, rows, columns)
            check(function, candidate, random(device, *shapes, requires_grad=True))
    assert len(fused(report.decisions)) == 1
    assert len(report.decisions) == 3, "one forward and one backward graph were compiled"


def test_the_gradient_of_gelu_and_of_the_bias_before_it_are_an_epilogue(device):
    def function(x, up, bias, down):
        return functional.gelu(functional.linear(x, up, bias)) @ down.T

    inputs = random(device, (4096, 16), (2048, 16), (2048,), (16, 2048), requires_grad=True)
    assert any("erf(" in each and "sum(" in each for each in fused(decisions(function, device, inputs), backward=True))


def test_an_epilogue_that_would_take_longer_than_its_own_kernel_is_left_to_inductor(cpu):
    assert not fused(decisions(lambda x, w: (x @ w.T).abs() ** 0.3, cpu, random(cpu, (4096, 16), (2048, 16))))


def test_autocast(device):
    def function(x, w, bias, r):
        with torch.autocast(device, torch.bfloat16, enabled=x.dtype is torch.float32):
            return functional.gelu(functional.linear(x, w, bias)) + r

    assert fused(decisions(function, device, random(device, X, W, BIAS, R, dtype=torch.float32, requires_grad=True)))


def test_eager_rounding_is_kept_if_inductor_is_asked_to(device):
    with torch._inductor.config.patch(emulate_precision_casts=True):
        (expression,) = fused(decisions(lambda x, w: (x @ w.T).exp() * 3, device, random(device, X, (N, K))))
    assert "cast(exp(" in expression


def test_the_report(cpu):
    model = torch.nn.Sequential(*(layer for _ in range(3) for layer in (torch.nn.Linear(K, K), torch.nn.ReLU())))
    with preheat.TorchReport() as report, torch.no_grad():
        compiled(model[:-1].bfloat16(), cpu)(*random(cpu, (M, K)))
    assert str(report).splitlines() == [
        "2 of 3 matmuls were fused",
        "forward, 0 and 1 more, bfloat16[48, 64] @ [64, 64]",
        "  fused: cast(relu(x @ w.T + in2), bf16)",
        "forward, 4, bfloat16[48, 64] @ [64, 64]",
        "  left to Inductor: there is nothing to fuse it with; its result goes to the graph's outputs",
    ]
