"""The public names, which `preheat.__getattr__` imports on first use. `Job` is imported by itself."""

from ._accelerate import accelerate
from ._bundle import Bundle, primitive
from ._compiler import Compiler
from ._errors import CompileError, CompileWarning, Error, InvalidArgumentError, LinkError, PackError, PreheatWarning
from ._fusion import Fusion, fuse
from ._graph import Value, cast
from ._library import Library
from ._native import (
    ArrayType,
    Artifact,
    Counters,
    FusionPlan,
    Global,
    Inspection,
    Kernel,
    KernelReport,
    Launcher,
    Occupancy,
    OperatorLaunch,
    PackEntry,
    Parameter,
    Provider,
    Record,
    Symbol,
    TensorMap,
    Trial,
    counters,
    inspect,
)
from ._operations import (
    clamp,
    erf,
    exp,
    gelu,
    gelu_tanh,
    grouped_matmul,
    log,
    maximum,
    minimum,
    relu,
    rsqrt,
    scaled_grouped_matmul,
    scaled_matmul,
    sigmoid,
    silu,
    sqrt,
    tanh,
    to_block_scaled_fp8,
    to_blocked_nvfp4,
    to_nvfp4,
    where,
)
from ._operator import Operator
from ._packs import Pack, PackCapture, PackScope
from ._program import Program
from ._spelling import expression
from ._torch_backend import torch_backend
from ._torch_report import TorchDecision, TorchReport
from ._tuner import Tuner, Tuning
from ._values import Input, Options, Request, Settings

__all__ = [
    "ArrayType", "Artifact", "Bundle", "CompileError", "CompileWarning", "Compiler", "Counters", "Error", "Fusion",
    "FusionPlan", "Global", "Input", "Inspection", "InvalidArgumentError", "Kernel", "KernelReport", "Launcher",
    "Library", "LinkError", "Occupancy", "Operator", "OperatorLaunch", "Options", "Pack", "PackCapture", "PackEntry",
    "PackError", "PackScope", "Parameter", "PreheatWarning", "Program", "Provider", "Record", "Request", "Settings",
    "Symbol", "TensorMap", "TorchDecision", "TorchReport", "Trial", "Tuner", "Tuning", "Value", "accelerate", "cast",
    "clamp", "counters", "erf", "exp", "expression", "fuse", "gelu", "gelu_tanh", "grouped_matmul", "inspect", "log",
    "maximum", "minimum", "primitive", "relu", "rsqrt", "scaled_grouped_matmul", "scaled_matmul", "sigmoid", "silu",
    "sqrt", "tanh", "to_block_scaled_fp8", "to_blocked_nvfp4", "to_nvfp4", "torch_backend", "where",
]  # fmt: skip
