"""Providers in numba-cuda's kernels: calls of their C functions, with the LTO-IR added to the kernel's link."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.core.errors import TypingError
from numba.cuda.extending import intrinsic

from ._native import Bundle, Operand, Provider, format_of, operands_of
from ._values import Input

_POINTER = ir.IntType(8).as_pointer()
_LINKABLE_CLASSES = {"ltoir": "LTOIR", "ptx": "PTXSource", "source": "CUSource"}


def _linkable(code: str | bytes) -> Any:
    """Wraps code in the class of `numba.cuda` that links its format, such as `LTOIR` or `Cubin`."""
    data = code.encode() if isinstance(code, str) else code
    kind = format_of(data)
    return getattr(cuda, _LINKABLE_CLASSES.get(kind, kind.title()))(data.decode() if kind == "source" else data)


def _number_type(operand: Operand) -> Any:
    if operand.dtype == "opaque":
        raise TypingError(f"{operand.name} is a struct, which Numba can pass only in arrays")
    return getattr(types, operand.dtype)


def _is_scalar(operand: Operand) -> bool:
    return operand.role in ("value", "integer")


def _check_type(bundle: Bundle, provider: Provider, operand: Operand, given: Any) -> None:
    if _is_scalar(operand):
        wanted = f"a number that converts to {operand.dtype}"
        fits = isinstance(given, types.Integer if isinstance(_number_type(operand), types.Integer) else types.Number)
    else:
        wanted = f"a contiguous array of {operand.type if operand.dtype == 'opaque' else operand.dtype}"
        fits = isinstance(given, types.Array) and given.layout == "C"
        if fits and operand.dtype == "opaque":
            fits = getattr(given.dtype, "size", None) == bundle.artifact.facts[f"sizeof({operand.type})"]
        elif fits:
            fits = given.dtype == _number_type(operand)
        fits = fits and (given.mutable or operand.role in ("input", "source"))
    if not fits:
        raise TypingError(f"{operand.name} of {provider.name} must be {wanted}, and is {given}")


def _trap_unless(builder: Any, condition: Any) -> None:
    """Emits a run-time check of what Numba's types do not say, such as a length. If it is constant, it folds away."""
    with builder.if_then(builder.not_(condition), likely=False):
        builder.asm(ir.FunctionType(ir.VoidType(), []), "trap;", "", [], True)


def _checked_address(context: Any, builder: Any, kind: Any, value: Any, least_bytes: int) -> Any:
    array = context.make_array(kind)(context, builder, value)
    size = builder.mul(array.nitems, array.itemsize)
    _trap_unless(builder, builder.icmp_signed(">=", size, size.type(least_bytes)))
    return builder.bitcast(array.data, _POINTER)


def _checked_scratch(context: Any, builder: Any, bundle: Bundle, kind: Any, value: Any) -> Any:
    """Returns the address of the scratch array. The kernel traps unless it is large enough, shared and aligned."""
    start = _checked_address(context, builder, kind, value, bundle.scratch_bytes)
    prototype = ir.FunctionType(ir.IntType(1), [_POINTER])
    is_shared = cgutils.get_or_insert_function(builder.module, prototype, "llvm.nvvm.isspacep.shared")
    _trap_unless(builder, builder.call(is_shared, [start]))
    excess = builder.and_(builder.ptrtoint(start, ir.IntType(64)), ir.IntType(64)(bundle.scratch_align - 1))
    _trap_unless(builder, builder.icmp_unsigned("==", excess, excess.type(0)))
    return start


def _clamp_to_int32(builder: Any, wide: Any) -> Any:
    for beyond, bound in [(">", wide.type(2**31 - 1)), ("<", wide.type(1 - 2**31))]:
        wide = builder.select(builder.icmp_signed(beyond, wide, bound), bound, wide)
    return wide


def _lower(context: Any, builder: Any, operand: Operand, kind: Any, value: Any) -> Any:
    """Converts one argument to what the provider's C function takes: an `int` by value, and all else by pointer."""
    if not _is_scalar(operand):
        count = operand.count if operand.is_array else 0
        return _checked_address(
            context, builder, kind, value, count * context.get_abi_sizeof(context.get_data_type(kind.dtype))
        )
    if operand.role == "integer" and kind.bitwidth > 32:
        value = _clamp_to_int32(builder, value)
    number = context.cast(builder, value, kind, _number_type(operand))
    return (
        number if operand.role == "integer" else builder.bitcast(cgutils.alloca_once_value(builder, number), _POINTER)
    )


def _function(bundle: Bundle, provider: Provider, linked: list[Any]) -> Any:
    """Returns a Numba intrinsic for the provider: `call` checks the types, and `generate` emits the LLVM IR."""
    operands = operands_of(provider)
    taken = [operand for operand in operands if operand.role != "result"]
    results = [operand for operand in operands if operand.role == "result"]

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        *given, scratch = zip(signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True)
        arguments = [_lower(context, builder, operand, *pair) for operand, pair in zip(taken, given, strict=True)]
        slots = [cgutils.alloca_once(builder, context.get_value_type(_number_type(result))) for result in results]
        arguments += [builder.bitcast(slot, _POINTER) for slot in slots]
        start = _checked_scratch(context, builder, bundle, *scratch)
        arguments.append(builder.gep(start, [ir.IntType(32)(provider.scratch_offset)]))
        prototype = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        callee = cgutils.get_or_insert_function(builder.module, prototype, provider.symbol)
        # A provider synchronises its threads, so LLVM must not move the call into divergent code.
        callee.attributes.add("convergent")
        builder.call(callee, arguments)
        for code in linked:
            context.active_code_library.add_linking_file(code)
        return builder.load(slots[0]) if slots else context.get_dummy_value()

    def call(typing_context: Any, *given: Any) -> Any:
        returned = _number_type(results[0]) if results else types.none
        if len(given) != len(taken) + 1 or not isinstance(given[-1], types.Array):
            raise TypingError(f"{provider.name} takes ({', '.join(operand.name for operand in taken)}, scratch)")
        for operand, kind in zip(taken, given, strict=False):
            _check_type(bundle, provider, operand, kind)
        return returned(types.StarArgTuple.from_types(given)), generate

    call.__name__ = call.__qualname__ = provider.name
    return intrinsic(call)


def functions(bundle: Bundle, inputs: Iterable[Input]) -> dict[str, Callable[..., Any]]:
    """Returns the contents of `Bundle.for_numba`: a function for each provider, and `scratch`."""
    linked = [_linkable(code) for code in [bundle.artifact.code, *(each.bytes for each in inputs)]]
    size, align = max(bundle.scratch_bytes, 1), max(bundle.scratch_align, 8)

    def scratch() -> Any:
        return cuda.shared.array(size, types.uint8, alignment=align)

    calls = {provider.name: _function(bundle, provider, linked) for provider in bundle.providers}
    return {"scratch": cuda.jit(scratch, device=True, inline="always"), **calls}
