"""Launches each of our kernels on tensors with no room around them, for compute-sanitizer to watch."""

import random
import sys

import arrays
import torch
from graphs import CLUSTERS, LAYER, TILES, random_case

import preheat


def launch(expression, inputs, **options):
    fusion = preheat.fuse(expression, **options)
    given = [x.contiguous().clone() if torch.is_tensor(x) else x for x in map(inputs.get, fusion.inputs)]
    if executor := fusion.explain(*given).executor:
        fusion(*given)
    return executor


used = set()
for seed in range(int(sys.argv[1])):
    case, rng = random_case(seed), random.Random(seed)
    for force, schedule in [("portable", ""), ("hopper", f"tile={rng.choice(TILES)},cluster={rng.choice(CLUSTERS)}")]:
        used.add(launch(case.expression, arrays.tensors_of(case), force=force, schedule=schedule))
inputs = arrays.layer_inputs(int(sys.argv[2]), int(sys.argv[2]) // 8 * 8, 648)
for tile in TILES:
    for cluster in CLUSTERS:
        used.add(launch(LAYER, inputs, schedule=f"tile={tile},cluster={cluster}"))
torch.cuda.synchronize()
print("ran", *sorted(used - {None}))
