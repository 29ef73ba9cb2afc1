"""Finds the fastest way to launch saxpy on this GPU. A second run reuses the stored answer."""

import torch

import preheat

n = 1 << 24
x, y = torch.rand(2, n, device="cuda")
program = preheat.Program.from_file("examples/kernels/saxpy.cu")

shapes = [(items, block) for items in (1, 2, 4, 32) for block in (128, 512)]
tuner = preheat.Tuner({shape: program.request("saxpy", x.dtype, shape[0]) for shape in shapes})


def launch(saxpy: preheat.Kernel, shape: tuple[int, int]) -> None:
    items, block = shape
    saxpy[n // (items * block), block](2.0, x, y, n)


best = tuner.tune(n, launch)
launch(best.kernel, best.winner)

for shape, trial in best.trials.items():
    print(shape, trial.ms or trial.reason)
print(f"{best.winner} wins, from the {best.origin}")
