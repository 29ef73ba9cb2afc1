"""Operators and fusions as custom operators of PyTorch, and as nodes of ONNX."""

from __future__ import annotations

import keyword
import operator
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch

from ._errors import invalid
from ._native import Fusion, Graph, Operator

_lock = threading.Lock()
_registered: dict[str, object] = {}  # The `identity` of what was registered under each name.

# The arithmetic on symbolic sizes that the native module asks for. None of these reads a size's value, which would
# make `torch.compile` specialise its graph on that value.
_SYMBOLS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "cdiv": lambda a, b: (a + b - 1) // b,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "==": lambda a, b: torch._check(a == b, lambda: f"two dimensions that must agree are {a} and {b}"),
    "broadcast": lambda a, b: torch.broadcast_shapes((a,), (b,))[0],
}


def _symbolic(native: Any, inputs: Sequence[Any]) -> Any:
    dtypes = [str(x.dtype).removeprefix("torch.") if torch.is_tensor(x) else "float32" for x in inputs]
    shapes = [list(x.shape) if torch.is_tensor(x) else [] for x in inputs]
    return native.symbolic(dtypes, shapes, lambda symbol, a, b: _SYMBOLS[symbol](a, b))


def _define(
    name: str,
    identity: object,
    parameters: Mapping[str, str],
    output_count: int,
    run: Callable[..., Any],
    output_types: Callable[..., Iterable[tuple[str, Sequence[Any]]]],
) -> Any:
    """Defines the custom operator `name` with its fake implementation, and returns it from `torch.ops`.

    Defining a name again does nothing if the `identity` is equal, and is an error otherwise. `parameters` maps each
    parameter to its type in the schema, and `output_types` returns the dtype and the shape of each output.
    """

    def real(*inputs: Any) -> Any:
        # DLPack refuses a tensor that requires a gradient, as a module's parameters do.
        outputs = run(*(x.detach() if torch.is_tensor(x) and x.requires_grad else x for x in inputs))
        return outputs[0] if output_count == 1 and isinstance(outputs, tuple) else outputs

    def fake(*inputs: Any) -> Any:
        like = next(filter(torch.is_tensor, inputs))
        outputs = [like.new_empty(shape, dtype=getattr(torch, t, torch.uint8)) for t, shape in output_types(*inputs)]
        return outputs[0] if output_count == 1 else tuple(outputs)

    # C++ allows a parameter to be named `in`, and a schema does not.
    listed = ", ".join(f"{kind} {each}{'_' * keyword.iskeyword(each)}" for each, kind in parameters.items())
    schema = f"({listed}) -> ({', '.join(['Tensor'] * output_count)})"
    space, _, short = name.partition("::")
    if not all(part.isascii() and part.isidentifier() and not keyword.iskeyword(part) for part in (space, short)):
        raise invalid(f"PyTorch needs a name that reads 'namespace::name', with no keyword of Python, not {name!r}")
    with _lock:
        if _registered.get(name) != identity:
            # `custom_op` would replace one of its own without a word.
            if hasattr(getattr(torch.ops, space), short):
                raise invalid(f"PyTorch already has another operator named '{name}'")
            try:
                torch.library.custom_op(name, real, mutates_args=(), schema=schema).register_fake(fake)
            except (RuntimeError, ValueError) as error:
                raise invalid(f"PyTorch refuses {name}{schema}: {error}") from error
            _registered[name] = identity
    return getattr(getattr(torch.ops, space), short)


def register_operator(op: Operator, call: Callable[..., Any]) -> Callable[..., Any]:
    """`call` launches the operator. It is given contiguous tensors, aligned as the operator's spec promises."""
    alignment = op.alignment

    def prepared(tensor: Any) -> Any:
        tensor = tensor.contiguous()
        return tensor.clone() if alignment and tensor.data_ptr() % alignment else tensor

    def run(*inputs: Any) -> Any:
        return call(*map(prepared, inputs))

    def output_types(*inputs: Any) -> Iterable[tuple[str, Sequence[Any]]]:
        launch = _symbolic(op, inputs)
        return zip(launch.output_dtypes, launch.output_shapes, strict=True)

    parameters = dict.fromkeys(op.inputs, "Tensor")
    defined: Callable[..., Any] = _define(op.name, op.to_bytes(), parameters, len(op.outputs), run, output_types)
    return defined


def register_fusion(
    fusion: Fusion, graph: Graph, options: object, call: Callable[..., Any], name: str, numbers: Iterable[str]
) -> Callable[..., Any]:
    """`call` launches the fusion. Two fusions count as the same if their graphs and their `options` are equal."""
    numbers = {numbers} if isinstance(numbers, str) else set(numbers)
    if unknown := numbers.difference(graph.inputs):
        raise invalid(f"`numbers` has '{min(unknown)}', and the fusion's inputs are {', '.join(graph.inputs)}")
    if len(numbers) == len(graph.inputs):
        raise invalid("`numbers` has every input of the fusion, and a matmul needs tensors")
    parameters = {each: "float" if each in numbers else "Tensor" for each in graph.inputs}
    identity = graph.key, options, [*parameters.items()]
    defined: Callable[..., Any] = _define(
        name, identity, parameters, graph.output_count, call, lambda *xs: _symbolic(fusion, xs)
    )
    return defined


def onnx_translations(op: Operator, call: Callable[..., Any]) -> dict[Any, Callable[..., Any]]:
    """Registers the operator with PyTorch, and maps it to a function that emits its ONNX node."""
    import onnx
    import onnxscript

    space, short = op.name.split("::")
    if onnx.defs.has(short):
        raise invalid(
            f"TensorRT would take '{op.name}' for ONNX's own {short}, as it looks at the type of a node first"
        )

    # TensorRT's parser finds a plugin by the node's type and the first two of these.
    attributes = {"plugin_namespace": space, "plugin_version": "1", "aot": 1}
    schema = onnx.defs.OpSchema
    kinds = {str: schema.AttrType.STRING, int: schema.AttrType.INT}
    # Tensors are numbered, so that none can have an attribute's name.
    inputs, outputs = [f"input{i}" for i in range(len(op.inputs))], [f"output{i}" for i in range(len(op.outputs))]
    dtypes = "float", "float16", "bfloat16", "float8e4m3fn", "int64", "int32", "int8", "uint8", "bool"
    node = onnxscript.values.Op(
        onnxscript.values.Opset(space, 1),
        short,
        schema(
            short,
            space,
            1,
            inputs=[schema.FormalParameter(each, f"T_{each}") for each in inputs],
            outputs=[schema.FormalParameter(each, f"T_{each}") for each in outputs],
            type_constraints=[(f"T_{each}", [f"tensor({dtype})" for dtype in dtypes], "") for each in inputs + outputs],
            attributes=[schema.Attribute(each, kinds[type(value)], "") for each, value in attributes.items()],
        ),
    )

    def translate(*tensors: Any) -> Any:
        return node(*tensors, **attributes)

    registered: Any = register_operator(op, call)
    return {registered.default: translate}
