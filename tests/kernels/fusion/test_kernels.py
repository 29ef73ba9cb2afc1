"""Every executor on a real GPU, against float64."""

import itertools
import random

import pytest
from graphs import CLUSTERS, LAYER, NEW_TILES, TILES, Case, random_case
from harness import CLEAN, ROOT, sanitized

import preheat

torch = pytest.importorskip("torch", reason="PyTorch is not installed, so no fused kernel is run")

import arrays  # noqa: E402
import reference  # noqa: E402
from arrays import layer_inputs, run_and_check, tensors_of  # noqa: E402

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("seeded")]


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph_is_right_on_each_of_our_executors(seed):
    case, rng = random_case(seed), random.Random(seed)
    inputs = tensors_of(case)
    assert run_and_check(
        case.expression, inputs, case.is_aligned, force="portable", schedule=rng.choice(["tile=64x64", "tile=128x128"])
    )
    assert run_and_check(case.expression, inputs, case.is_aligned)
    schedule = f"tile={rng.choice(TILES)},cluster={rng.choice(CLUSTERS)},group={rng.randint(1, 5)}"
    run_and_check(
        case.expression, inputs, case.is_aligned, force="hopper", schedule=schedule + rng.choice(["", ",stages=2"])
    )


def is_for_collective(case):
    fusion = preheat.fuse(case.expression, force="collective", arch="sm_90")
    return len(case.inputs) > 2 and fusion.explain(*map(case.described().get, fusion.inputs)).executor


# Each takes a minute to compile, so the first two make sure of what a few random ones could miss.
COLLECTIVE_CASES = [
    Case(
        "h = a.T @ b * p + q; cast(h, e5m2), cast(h * c, f32), h",
        {"a": ("f16", (72, 304)), "b": ("f16", (3, 72, 272)), "c": ("f16", (3, 304, 1))}
        | {"p": ("e4m3", (3, 304, 272)), "q": ("f32", (304, 272))},
    ),
    Case(
        LAYER,
        {
            "x": ("bf16", (3001, 520)),
            "w": ("bf16", (2776, 520)),
            "bias": ("bf16", (2776,)),
            "r": ("bf16", (3001, 2776)),
        },
    ),
    *itertools.islice(filter(is_for_collective, map(random_case, itertools.count())), 10),
]


@pytest.mark.parametrize("case", COLLECTIVE_CASES)
def test_a_graph_is_right_on_collective(case, hopper):
    inputs = {name: x.contiguous() if torch.is_tensor(x) else x for name, x in tensors_of(case).items()}
    assert run_and_check(case.expression, inputs, force="collective")


@pytest.mark.parametrize("tile", TILES + NEW_TILES)
@pytest.mark.parametrize("matmul", ["x @ w.T", "x @ v", "y.T @ w.T", "y.T @ v", "scaled_matmul(x8, w8.T, sx, sw)"])
def test_each_hopper_schedule_is_right_over_several_waves_of_ragged_tiles(hopper, tile, matmul):
    m, n, k = 3001, 2776, 1350
    inputs = layer_inputs(m, n, k)
    for name, dtype, shape in [
        ("v", "bf16", (k, n)),
        ("y", "bf16", (k, m)),
        ("x8", "e4m3", (m, k)),
        ("w8", "e4m3", (n, k)),
        ("sx", "f32", (m, 1)),
        ("sw", "f32", (n,)),
    ]:
        inputs[name] = arrays.random_tensor(dtype, shape)
    for cluster in CLUSTERS:
        schedule = f"tile={tile},cluster={cluster}"
        taken = run_and_check(f"silu({matmul} + bias) * r", inputs, force="hopper", schedule=schedule)
        assert taken != (int(tile.split("x")[1]) % 64 != 0 and matmul.endswith("v"))


@pytest.mark.parametrize("force", [None, "portable"])
def test_sizes_of_zero_and_one_and_odd_sizes(force):
    for m, n, k, batch in itertools.product([0, 1, 7], [0, 1, 9, 64], [0, 1, 15, 64], [(), (0,), (1,), (5,)]):
        assert run_and_check(LAYER, layer_inputs(m, n, k, batch=batch), force=force)


def test_fp8_sums_keep_their_bits_unless_fast_accumulation_is_asked_for(hopper):
    x, w = (arrays.random_tensor("e4m3", (256, 16384), is_scale=True) for _ in range(2))
    exact = x.double() @ w.double().T

    def error(**options):
        found = preheat.fuse("cast(scaled_matmul(x, w.T, 1, 1), f32)", force="hopper", **options)(x, w)
        return ((found - exact) / exact).abs().max()

    assert error() < 1e-3 < error(fast_accumulation=True)


@pytest.mark.parametrize("force", [None, "portable"])
def test_any_strides(force):
    m, n, k = 70, 48, 96
    inputs = layer_inputs(2 * m, 2 * n, 3 * k)
    x, w, bias, r = inputs.values()
    for changes in [
        {"x": x[::2, ::3], "w": w[::2, ::3], "bias": bias[::2], "r": r[::2, ::2]},
        {"x": x[:1].expand(2 * m, -1), "r": r[:, :1].expand(-1, 2 * n)},
        {"x": x[:, None].expand(-1, 3, -1).transpose(0, 1), "r": r.T.contiguous().T},
    ]:
        assert run_and_check(LAYER, inputs | changes, force=force)
    out = torch.full((2 * n, 2 * m), torch.nan, dtype=torch.bfloat16, device="cuda").T
    reference.check(reference.evaluate(LAYER, inputs), preheat.fuse(LAYER, force=force)(**inputs, out=out))


@pytest.mark.parametrize("force", ["hopper", "portable"])
@pytest.mark.parametrize(("m", "n", "k"), [(2**16 + 8, 2**15 + 8, 64), (2**21 + 8, 64, 2**10)])
def test_tensors_past_2_to_the_31_elements(force, m, n, k, hopper):
    x, w, bias, r = (torch.randn(shape, dtype=torch.bfloat16, device="cuda") for shape in [(m, k), (n, k), n, (m, n)])
    out = torch.full_like(r, torch.nan)
    preheat.fuse(LAYER, force=force)(x, w, bias, r, out=out)
    for rows in [slice(0, 100), slice(m // 2 - 50, m // 2 + 50), slice(m - 100, m)]:
        reference.check(reference.evaluate(LAYER, {"x": x[rows], "w": w, "bias": bias, "r": r[rows]}), out[rows])
    assert not out.sum(1).isnan().any()
    del x, r, out
    torch.cuda.empty_cache()


@pytest.mark.parametrize("force", ["hopper", "portable"])
def test_alpha_and_beta_in_place_beside_a_second_output(force, hopper):
    expression = "alpha * (x @ w.T) + beta * r, relu(x @ w.T) * r"
    inputs = layer_inputs(1500, 3000, 72) | {"alpha": 0.5, "beta": torch.tensor(-2.0, device="cuda")}
    del inputs["bias"]
    expected = reference.evaluate(expression, inputs)
    out = preheat.fuse(expression, force=force)(**inputs, out=(inputs["r"], torch.empty_like(inputs["r"])))
    assert out[0] is inputs["r"]
    reference.check(expected, out)


@pytest.mark.parametrize("force", ["hopper", "portable"])
def test_nan_and_infinity_go_through_as_in_pytorch(force, hopper):
    r = torch.tensor([torch.nan, torch.inf, -torch.inf, 1e30, -1e30, 100, -100, 0], device="cuda").repeat(16, 2)
    x = torch.zeros(16, 16, dtype=torch.float16, device="cuda")
    functional = torch.nn.functional
    expected = {
        "relu(h)": r.relu(),
        "clamp(h, -1, 1)": r.clamp(-1, 1),
        "exp(h)": r.exp(),
        "tanh(h)": r.tanh(),
        "sigmoid(h)": r.sigmoid(),
        "silu(h)": functional.silu(r),
        "gelu(h)": 0.5 * r * (1 + (r * 0.5**0.5).erf()),
        "1 + erf(h)": 1 + r.erf(),
        "1 / h": 1 / r,
        "cast(h, e4m3)": r.clamp(-448, 448).to(torch.float8_e4m3fn).float(),
    }
    for text, wanted in expected.items():
        found = preheat.fuse(f"h = x @ x + r; cast({text}, f32)", force=force)(x, r)
        torch.testing.assert_close(found, wanted, equal_nan=True)


def test_one_plus_erf_is_as_accurate_as_its_comment_says():
    r = torch.linspace(-8, 8, 1 << 20, device="cuda").view(1024, 1024)
    x = torch.zeros(1024, 1024, dtype=torch.float16, device="cuda")
    found = preheat.fuse("cast(1 + erf(x @ x + r), f32)")(x, r)
    assert (found - torch.special.erfc(-r.double())).abs().max() < 3e-7


def test_an_nvfp4_output_feeds_the_next_matmul():
    inputs = layer_inputs(200, 256, 64)
    w, sw = arrays.random_tensor("e2m1x2", (48, 128)), arrays.random_tensor("e4m3", (48, 16), is_scale=True)
    second = preheat.fuse("scaled_matmul(h, w.T, sh, sw.T)")
    results = []
    for function in ["to_nvfp4", "to_blocked_nvfp4"]:
        h, sh = preheat.fuse(f"{function}({LAYER})")(**inputs)
        assert h.dtype == torch.float4_e2m1fn_x2
        results.append(second(h, w, sh, sw))
        reference.check(
            reference.evaluate(str(second), {"h": h.view(torch.uint8), "w": w, "sh": sh, "sw": sw}), results[-1]
        )
    assert torch.equal(*results)


@pytest.mark.parametrize(
    ("tool", "graphs", "size"), [("memcheck", 24, 3001), ("racecheck", 8, 300), ("synccheck", 8, 300)]
)
def test_the_sanitizer_finds_nothing(tool, graphs, size, hopper):
    output = sanitized(tool, ROOT / "tests/kernels/fusion/launch_many.py", graphs, size)
    assert "ran hopper portable" in output and CLEAN[tool] in output, output[:6000]
