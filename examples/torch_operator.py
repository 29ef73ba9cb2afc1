"""A CUDA C++ kernel as an operator with dynamic shapes. It needs a GPU and PyTorch."""

import importlib.util
from pathlib import Path

import torch

import preheat

op = preheat.Operator.from_cuda(
    preheat.Program.from_file(Path(__file__).parent / "kernels" / "row_norm.cu"),
    "row_norm<T>",
    name="demo::row_norm",
    signature="x:*T[...,n], weight:*f32[n], columns:i32=n, out:*T[...,n], scales:*f32[...]",
    dtypes=["f16", "f32"],
    grid="numel(x)//n",
    block=32,
)

row_norm = op.register_torch()
model = torch.compile(lambda x, weight: row_norm(x, weight)[0] + x, fullgraph=True, dynamic=True)

if importlib.util.find_spec("tensorrt"):
    op.register_tensorrt()

agree = True
for rows, columns in [(8, 1024), (300, 77)]:
    x, weight = torch.randn(rows, columns, device="cuda"), torch.randn(columns, device="cuda")
    expected = torch.nn.functional.rms_norm(x, [columns], weight, eps=1e-6) + x
    agree &= torch.allclose(model(x, weight), expected, atol=1e-4)
print("they agree" if agree else "they differ")
