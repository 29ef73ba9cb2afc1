"""Python's dtypes and numbers, as C++ spells them."""

import math
import numbers
import sys
from collections.abc import Hashable, Mapping

from ._errors import invalid
from ._native import cuda_type

# Python's own types stand for these dtypes, as they do in NumPy and PyTorch.
_BUILTIN_DTYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
# Spellings are cached, since NumPy takes longer to name a dtype than a launch takes.
_spelled_dtypes: dict[object, str] = {}


def dtype_name(value: object) -> str:
    """Returns the name of any library's dtype, such as "float32", without importing that library."""
    if not isinstance(value, type):
        return str(value).removeprefix("torch.")  # NumPy's dtypes and Numba's types print as their names.
    numpy = sys.modules.get("numpy")
    if numpy is not None and value in numpy.sctypeDict.values():
        return str(numpy.dtype(value))
    return _BUILTIN_DTYPES.get(value, value.__name__)


def _spell_int(value: int) -> str:
    if not -(2**63) <= value < 2**64:
        raise invalid(f"{value} fits no integer type of C++")
    if value == -(2**63):
        return f"({value + 1} - 1)"  # C++ has no negative literals, and 2**63 fits no signed type.
    return f"{value}ULL" if value >= 2**63 else str(value)


def _spell_dtype(value: object) -> str:
    spelled = cuda_type(dtype_name(value))
    if spelled is None:
        raise invalid(f"{value!r} has no spelling in CUDA C++; expected a dtype, a finite number, or C++ as a str")
    return spelled


def spell(value: object) -> str:
    """Returns a dtype or a number as C++ source, for a template argument or a macro. A str is taken to be C++."""
    if isinstance(value, str):
        return value
    if type(value) is int:
        return _spell_int(value)
    if isinstance(value, Hashable) and value in _spelled_dtypes:
        return _spelled_dtypes[value]
    kind = dtype_name(type(value))
    if kind == "bool":
        return "true" if value else "false"
    if isinstance(value, numbers.Integral):
        return _spell_int(int(value))
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return repr(float(value)) + ("f" if kind == "float32" else "")
    return _spelled_dtypes.setdefault(value, _spell_dtype(value))


def spell_defines(defines: Mapping[str, object]) -> dict[str, str]:
    return {name: "1" if value is None else spell(value) for name, value in defines.items()}


def expression(name: str, /, *template_arguments: object) -> str:
    """Names a kernel: `expression("merge_sort", torch.float32, 4)` is "merge_sort<float, 4>"."""
    if not isinstance(name, str):
        raise invalid(f"a kernel's name must be a str, and is {name!r}")
    return f"{name}<{', '.join(map(spell, template_arguments))}>" if template_arguments else name
