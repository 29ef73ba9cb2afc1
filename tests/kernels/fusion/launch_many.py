"""Launches each of our kernels on tensors with no room around them, for compute-sanitizer to watch."""

import itertools
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import arrays
import torch
from graphs import CLUSTERS, LAYER, NEW_TILES, TILES, random_case, random_model_case

import preheat


def tight(x):
    """Returns a copy whose rows are padded only as far as TMA needs, with no room after its last element."""
    if x.dim() < 2:
        return x.clone()
    step = 16 // x.itemsize
    strides = torch.empty(*x.shape[:-1], -(-x.shape[-1] // step) * step, device="meta").stride()
    return torch.empty_strided(x.shape, strides, dtype=x.dtype, device=x.device).copy_(x)


def add(expression, inputs, **options):
    fusion = preheat.fuse(expression, **options)
    given = [tight(x) if torch.is_tensor(x) else x for x in map(inputs.get, fusion.inputs)]
    if executor := fusion.explain(*given).executor:
        used.add(executor)
        launches.append((fusion, given))


used, launches = set(), []
for seed in range(int(sys.argv[1])):
    case, rng = random_case(seed), random.Random(seed)
    for force, schedule in [("portable", ""), ("hopper", f"tile={rng.choice(TILES)},cluster={rng.choice(CLUSTERS)}")]:
        add(case.expression, arrays.tensors_of(case), force=force, schedule=schedule)
    case = random_model_case(seed)
    inputs = arrays.tensors_of(case)
    for force, split in itertools.product(["portable", "hopper"], [1, 2]):
        add(case.expression, inputs, force=force, schedule=f"split={split}")
inputs = arrays.layer_inputs(int(sys.argv[2]), int(sys.argv[2]) // 8 * 8, 648)
for tile in TILES + NEW_TILES:
    for rest in [*(f"cluster={cluster}" for cluster in CLUSTERS), "split=3"]:
        add(LAYER, inputs, schedule=f"tile={tile},{rest}")
# Compiling the kernels one after another would take longer than all the rest.
with ThreadPoolExecutor() as pool:
    [*pool.map(lambda each: each[0].compile(*each[1]), launches)]
for fusion, given in launches:
    fusion(*given)
torch.cuda.synchronize()
print("ran", *sorted(used))
