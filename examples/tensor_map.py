"""Passes a matrix to a kernel as a TMA tensor map. Needs sm_90 or later."""

import torch

import preheat

tile_sums = preheat.Program.from_file("examples/kernels/tile_sums.cu").kernel("tile_sums")
matrix = torch.rand(64, 256, device="cuda")[:, :128]  # The rows need not be adjacent.
sums = torch.empty(8, 4, device="cuda")

tiles = preheat.TensorMap(matrix, box=(8, 32))
tile_sums[(4, 8), 32](tiles, sums)

torch.testing.assert_close(sums, matrix.reshape(8, 8, 4, 32).sum(dim=(1, 3)))
print("the sums agree")
