"""The benchmarks of `torch.compile(backend="preheat")`, on layers of the transformers library with random weights."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from fusions import on_the_gpu
from ours import require
from table import figure, row, skip

import preheat

PEERS = {"default": "default", "max-autotune": "max-autotune-no-cudagraphs"}
Layer = tuple[Any, tuple[Any, ...], dict[str, Any]]  # A module, and the arguments of its call.


def llama(tokens: int) -> Layer:
    """One layer of Llama 3 8B, on one sequence, with no cache of keys and values."""
    import torch
    from transformers.models.llama import modeling_llama as llama

    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8}
    config = llama.LlamaConfig(**sizes, attn_implementation="sdpa")
    with torch.device("cuda"):
        x = torch.randn(1, tokens, config.hidden_size, dtype=torch.bfloat16)
        rotation = llama.LlamaRotaryEmbedding(config)(x, torch.arange(tokens)[None])
        return llama.LlamaDecoderLayer(config, 0).bfloat16(), (x,), {"position_embeddings": rotation}


def bert() -> Layer:
    """One layer of BERT-base, with its dropout, on 32 sequences of 512 tokens."""
    import torch
    from transformers.models.bert import modeling_bert as bert

    config = bert.BertConfig(attn_implementation="sdpa")
    with torch.device("cuda"):
        return bert.BertLayer(config).bfloat16(), (torch.randn(32, 512, config.hidden_size, dtype=torch.bfloat16),), {}


def step(layer: Layer, side: str, training: bool) -> Callable[[], Any]:
    """Returns a function that runs the layer, and returns its output or else the gradient of its input."""
    import torch

    module, (x,), named = layer
    options = {"mode": PEERS[side]} if side in PEERS else {"backend": preheat.torch_backend}
    compiled = torch.compile(module, dynamic=False, fullgraph=True, **options)
    x = x.detach().requires_grad_(training)
    gradient = x.detach().flip(-1)

    def run() -> Any:
        with torch.set_grad_enabled(training):
            y = compiled(x, **named)
        return torch.autograd.grad(y, [x, *module.parameters()], gradient)[0] if training else y

    return run


def captured(work: Callable[[], Any]) -> Callable[[], Any]:
    """Returns a function that replays `work` from a CUDA graph."""
    import torch

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()
    with torch.cuda.graph(graph, stream=stream):
        result = work()

    def replay() -> Any:
        graph.replay()
        return result

    return replay


def compare(title: str, layer: Layer, training: bool, repeats: int) -> None:
    """Prints one row for plain calls, which a slow host can hold up, and one for replays of a CUDA graph."""
    import torch

    torch.compiler.reset()
    sides = [step(layer, side, training) for side in ["preheat", *PEERS]]
    results = []
    for work in sides:
        torch.manual_seed(0)  # Each side then drops out the same values.
        results.append(work().float())
    require(all((results[0] - theirs).norm() < 0.03 * theirs.norm() for theirs in results[1:]), True)
    for label, wrap in (title, lambda side: side), ("the same from a CUDA graph", captured):
        own, *times = on_the_gpu([*map(wrap, sides)], 2 * repeats)
        best, peer = min(zip(times, PEERS, strict=True))
        figures = f"{figure(own)} us | {figure(best)} us | {best / own:.2f}x its speed"
        print(f"| {label} | `torch.compile`, {peer} | {figures} |", flush=True)


def first_call(side: str) -> float:
    """Returns the seconds of the first call in a new process whose caches are all empty."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {
            name: f"{folder}/{name}" for name in ("PREHEAT_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
        }
        return float(subprocess.check_output([sys.executable, __file__, side], env=os.environ | caches).split()[-1])


def running(has_gpu: bool, repeats: int) -> None:
    os.environ["HF_HUB_OFFLINE"] = "1"
    if not has_gpu:
        skip("a model under `torch.compile`", "no GPU")
        return
    try:
        prefill = llama(2048)
    except ImportError as error:
        skip("a model under `torch.compile`", str(error))
        return
    compare("a Llama 3 8B layer, forward, 2,048 tokens", prefill, False, repeats)
    for tokens in 1, 32:
        compare(f"that layer at {tokens}", llama(tokens), False, repeats)
    compare("that layer, forward and backward, 2,048 tokens", prefill, True, repeats)
    compare("a BERT-base layer, forward and backward, 32 x 512 tokens", bert(), True, repeats)
    work = "the Llama layer's first call, with empty caches"
    row(work, "`torch.compile`, max-autotune", first_call("preheat"), first_call("max-autotune"), unit="s")


def time_first_call(side: str) -> None:
    import torch

    work = step(llama(2048), side, training=False)
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    time_first_call(sys.argv[1])
