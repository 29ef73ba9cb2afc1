"""What each primitive must give, for one group. Arrays are flat, in the order of their threads.

A reference takes the spec's options and the arguments, and returns the start of each output that is defined.
"""

import functools
import itertools
import operator

import numpy as np

AFFINE = np.dtype([("scale", "u4"), ("shift", "u4")])
SOURCE = """
struct Affine { unsigned scale, shift; };
__device__ Affine then(Affine a, Affine b) { return {a.scale * b.scale, a.shift * b.scale + b.shift}; }
__device__ bool by_low_bits(const Affine& a, const Affine& b) { return a.scale % 8 < b.scale % 8; }
"""
EXTERNAL = 'extern "C" __device__ int farthest(int a, int b) { return abs(b) > abs(a) ? b : a; }'
OPERATORS = {
    "sum": operator.add,
    "min": min,
    "max": max,
    "product": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "difference": operator.sub,
    "less": operator.lt,
    "greater": operator.gt,
    "not_equal": operator.ne,
    "then": lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]),
    "by_low_bits": lambda a, b: a[0] % 8 < b[0] % 8,
    "farthest": lambda a, b: b if abs(b) > abs(a) else a,
}


def op_of(spec):
    return OPERATORS[spec.get("op") or spec["extern_op"]]


def to_striped(tile, threads):
    return tile.reshape(-1, threads).T.ravel()


def from_striped(items, threads):
    return items.reshape(threads, -1).T.ravel()


def load(spec, source, items, valid=None, fill=None):
    tile = source.copy()
    if valid is not None:
        tile[valid:] = fill
    return {"items": to_striped(tile, spec["group"]) if spec["algorithm"] == "striped" else tile}


def store(spec, target, items, valid=None):
    target = target.copy()
    target[:valid] = (from_striped(items, spec["group"]) if spec["algorithm"] == "striped" else items)[:valid]
    return {"target": target}


def reduce(spec, items, total, valid=None):
    return {"total": [functools.reduce(op_of(spec), items[:valid])]}


def scan(spec, items, first, aggregate):
    sums = list(itertools.accumulate(items, op_of(spec), initial=first))
    whole = [functools.reduce(op_of(spec), items)] * spec["group"]
    return sums, {} if aggregate is None else {"aggregate": whole}


def inclusive_scan(spec, items, initial=None, aggregate=None):
    sums, rest = scan(spec, items, initial, aggregate)
    return {"items": sums[-len(items) :], **rest}


def exclusive_scan(spec, items, initial=None, aggregate=None):
    sums, rest = scan(spec, items, items.dtype.type(0) if initial is None else initial, aggregate)
    return {"items": sums[:-1], **rest}


def exchange(spec, items, ranks=None):
    before, after = spec["mode"].split("_to_")
    if before == "scatter":
        items = items[np.argsort(ranks)]
    for layout, arrange in [(before, from_striped), (after, to_striped)]:
        if layout == "striped":
            items = arrange(items, spec["group"])
        if layout == "warp_striped":
            items = np.concatenate([arrange(part, 32) for part in np.split(items, spec["group"] // 32)])
    return {"items": items}


def picked(order, keys, values):
    return {"keys": keys[order]} | ({} if values is None else {"values": values[order]})


def merge_sort(spec, keys, values=None, valid=None):
    before = op_of(spec)
    key = functools.cmp_to_key(lambda a, b: int(before(keys[b], keys[a])) - int(before(keys[a], keys[b])))
    descending = spec.get("order") == "descending" or spec.get("select") == "largest"
    return picked(sorted(range(len(keys[:valid])), key=key, reverse=descending), keys, values)


def top_k(spec, keys, k, values=None, valid=None):
    return {name: array[:k] for name, array in merge_sort(spec, keys, values, valid).items()}


def radix_order(spec, keys):
    width, begin, end = 8 * keys.itemsize, int(spec["begin_bit"]), int(spec["end_bit"])
    sign, bits = 1 << width - 1, keys.view(f"u{keys.itemsize}").tolist()
    if keys.dtype.kind != "u":
        is_float = keys.dtype.kind != "i"  # Then the two zeros are equal.
        bits = [(~each if each > sign else each | sign) if is_float else each ^ sign for each in bits]
    digits = [(each % 2**end) >> begin for each in bits]
    return sorted(range(len(keys)), key=digits.__getitem__, reverse=spec["order"] == "descending")


def radix_sort(spec, keys, values=None):
    return picked(radix_order(spec, keys), keys, values)


def radix_rank(spec, keys, ranks):
    return {"ranks": np.argsort(radix_order(spec, keys))}


def histogram(spec, items, counts):
    return {"counts": np.bincount(items.astype(int), minlength=len(counts)) + counts * ("accumulate" in spec)}


def run_length_decode(spec, values, lengths, items, offset, total):
    return {"items": np.repeat(values, lengths)[offset:][: len(items)], "total": [lengths.sum()] * spec["group"]}


def shuffle(spec, items, distance=None):
    rows = items.reshape(len(items) if distance is None else spec["group"], -1)
    own = np.arange(len(rows))
    other = own + {"up": -1, "down": 1}.get(spec["mode"], distance)
    other = other % len(rows) if spec["mode"] == "rotate" else np.where((other >= 0) & (other < len(rows)), other, own)
    return {"items": rows[other].ravel()}


def adjacent_difference(spec, items, neighbour=None):
    others = [neighbour, *items[:-1]] if spec["mode"] == "left" else [*items[1:], neighbour]
    return {"items": [a if b is None else op_of(spec)(a, b) for a, b in zip(items, others, strict=True)]}


def discontinuity(spec, items, flags, neighbour=None):
    pairs = itertools.pairwise([neighbour, *items] if spec["mode"] == "heads" else [*items, neighbour])
    return {"flags": [int(a is None or b is None or op_of(spec)(a, b)) for a, b in pairs]}
