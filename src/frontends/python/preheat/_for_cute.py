"""Providers in CuTe DSL's kernels, as inline PTX. src/kernels/coop/inline_ptx.hpp says how the arguments travel."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import cutlass
from cutlass import cute
from cutlass._mlir.dialects import llvm

from ._errors import invalid
from ._native import Bundle, InlinePtx, Operand, Provider, operands_of


def _number_type(operand: Operand) -> Any:
    return cutlass.BFloat16 if operand.dtype == "bfloat16" else getattr(cutlass, operand.dtype.title())


def _register_type(kind: Any) -> Any:
    """Returns the MLIR type in which an item passes. The narrowest operand of inline PTX is an integer of 16 bits."""
    return cutlass.Int16.mlir_type if kind.width <= 16 else kind.mlir_type


def _to_register(kind: Any, value: Any) -> Any:
    plain = kind(value).ir_value()
    if kind.width == 8:
        return llvm.zext(_register_type(kind), plain)
    return plain if plain.type == _register_type(kind) else llvm.bitcast(_register_type(kind), plain)


def _from_register(kind: Any, value: Any) -> Any:
    if kind.width == 8:
        return kind(llvm.trunc(kind.mlir_type, value, llvm.IntegerOverflowFlags.none))
    return kind(value if value.type == kind.mlir_type else llvm.bitcast(kind.mlir_type, value))


def _generic_address(pointer: Any) -> Any:
    plain = pointer.llvm_ptr
    generic = llvm.PointerType.get(0)
    return llvm.ptrtoint(
        cutlass.Int64.mlir_type, plain if plain.type == generic else llvm.addrspacecast(generic, plain)
    )


def _registers(provider: Provider, operand: Operand, given: Any) -> list[Any]:
    """Checks one argument of a provider, and returns the values that it passes into the inline assembly."""
    kind = _number_type(operand)

    def require(fits: bool, wanted: str) -> None:
        if not fits:
            raise invalid(f"{operand.name} of {provider.name} must be {wanted}, and is {given}")

    if operand.is_array:
        fits = isinstance(given, cute.Tensor) and given.element_type is kind and cute.is_static(given.shape)
        require(fits and cute.size(given) == operand.count, f"a tensor of {operand.count} {kind.__name__}")
        return [] if operand.role == "output" else [_to_register(kind, given[i]) for i in range(operand.count)]
    if operand.role in ("source", "target"):
        # MLIR's integers have no sign, so a pointer to Int32 cannot be told from one to Uint32.
        require(
            isinstance(given, cute.Pointer) and given.dtype.mlir_type == kind.mlir_type, f"a pointer to {kind.__name__}"
        )
        return [_generic_address(given)]
    is_float = isinstance(given, float | cutlass.Float)
    require(not isinstance(given, cute.Tensor | cute.Pointer) and not (is_float and kind.is_integer), kind.__name__)
    # The provider takes an `int`. Clamp a wider count, which would otherwise wrap around.
    if operand.role == "integer" and (isinstance(given, int) or getattr(given, "width", 32) > 32):
        given = cutlass.max(cutlass.min(cutlass.Int64(given), cutlass.Int64(2**31 - 1)), cutlass.Int64(1 - 2**31))
    return [_to_register(kind, given)]


def _function(provider: Provider, assembly: InlinePtx) -> Callable[..., Any]:
    """Returns a function that emits the provider's inline assembly when CuTe DSL traces a call of it."""
    operands = operands_of(provider)
    taken = [operand for operand in operands if operand.role != "result"]
    # The outputs of the assembly in order, each as an operand and an index into it.
    outputs = [
        (operand, i) for operand in operands if operand.role in ("items", "output") for i in range(operand.count)
    ]
    outputs += [(operand, 0) for operand in operands if operand.role == "result"]

    def call(*given: Any) -> Any:
        scratch = given[-1] if len(given) == len(taken) + 1 else None
        if not isinstance(scratch, cute.Pointer) or scratch.memspace != cute.AddressSpace.smem:
            names = ", ".join(operand.name for operand in taken)
            raise invalid(f"{provider.name} takes ({names}, scratch), the last a pointer to shared memory")
        by_name = {operand.name: argument for operand, argument in zip(taken, given, strict=False)}
        inputs = [value for operand in taken for value in _registers(provider, operand, by_name[operand.name])]
        inputs.append(llvm.ptrtoint(cutlass.Int32.mlir_type, scratch.llvm_ptr))
        kinds = [_register_type(_number_type(operand)) for operand, _ in outputs]
        whole = llvm.StructType.get_literal(kinds) if len(kinds) > 1 else kinds[0] if kinds else None
        made = llvm.inline_asm(whole, inputs, assembly.text, assembly.constraints, has_side_effects=True)
        for place, (operand, index) in enumerate(outputs):
            register = llvm.extractvalue(kinds[place], made, [place]) if len(kinds) > 1 else made
            value = _from_register(_number_type(operand), register)
            if operand.role == "result":
                return value
            by_name[operand.name][index] = value
        return None

    call.__name__ = call.__qualname__ = provider.name
    return call


def functions(bundle: Bundle, assemblies: Iterable[InlinePtx]) -> dict[str, Callable[..., Any]]:
    """Returns the contents of `Bundle.for_cute`: a function for each provider, and `scratch`."""

    def scratch() -> Any:
        return cute.arch.alloc_smem(cutlass.Uint8, max(bundle.scratch_bytes, 1), bundle.scratch_align)

    pairs = zip(bundle.providers, assemblies, strict=True)
    return {"scratch": scratch, **{provider.name: _function(provider, assembly) for provider, assembly in pairs}}
