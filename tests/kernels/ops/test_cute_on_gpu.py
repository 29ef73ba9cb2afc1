"""The operators that test_cute.py has saved, as TensorRT would launch them, where CuTe DSL cannot be imported."""

import subprocess
import sys

import pytest
from harness import BUILD, ROOT

# Each kernel's inputs for one size, and its outputs in float64.
CASES = {
    "scale_add": (lambda m, n: [(2, m, n)] * 2, lambda x, y: [3 * x + y]),
    "row_stats": (lambda m, n: [(m, n)], lambda x: [x.sum(1), x.amax(1)]),
    "reverse_rows": (lambda m, n: [(m, n)], lambda x: [x.flip(1)]),
    "warpgroup": (lambda m, n: [(m, 64), (64, 64)], lambda a, b: [a @ b]),
}


def check(folder):
    import tensorrt_stand_in
    import torch

    import preheat

    for name, (shapes, reference) in CASES.items():
        op = preheat.Operator.load(f"{folder}/{name}.op")
        for dtype in [torch.float16] + ([] if name == "warpgroup" else [torch.float32]):
            for m, n in [(1, 1), (7, 300), (130, 33), (1000, 4097), (3, 20000)]:
                inputs = [torch.randn(shape, device="cuda").to(dtype) for shape in shapes(m, n)]
                outputs = tensorrt_stand_in.launch(op, inputs)
                for found, expected in zip(outputs, reference(*(x.double() for x in inputs)), strict=True):
                    rounding = 1e-3 if found.dtype == torch.float16 else 1e-5
                    torch.testing.assert_close(found.double(), expected, rtol=rounding, atol=1e-3)
                own = op(*inputs)
                assert all(map(torch.equal, outputs, own if isinstance(own, tuple) else [own]))


@pytest.mark.gpu
@pytest.mark.parametrize("build", ["", "cu13"])
def test_each_agrees_with_its_reference(gpu, build):
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("they were compiled for sm_90a")
    if not (BUILD / "cute" / build / "warpgroup.op").exists() or not (ROOT / ".deps" / "tensorrt").exists():
        pytest.skip("`make test` has not run in this tree")
    script = f"import sys; sys.modules['cutlass'] = None; sys.path[:0] = {sys.path}"
    script += f"; import {__name__} as test; test.check(sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, BUILD / "cute" / build], check=True)
