"""Turns CUDA C++ into running kernels at run time, without the wait.

sort = preheat.Program.from_file("merge_sort.cu").kernel("merge_sort", torch.float32, 4)
sort[tiles, 128](keys)
"""

import atexit as _atexit

from . import _native

__version__: str = _native.version
_atexit.register(_native.issue_warnings)

# `typing`, `dataclasses` and `concurrent.futures` each take longer to import than the native module does. So the public
# names are imported when one is first used, and `Job`, which alone needs futures, apart from the rest. Type checkers
# treat any variable named TYPE_CHECKING as true.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._api import *  # noqa: F403
    from ._job import Job as Job
else:

    def __getattr__(name: str) -> object:
        if name == "Job":
            from ._job import Job as found
        elif name.startswith("_") and name != "__all__":
            found = None
        else:
            from . import _api

            found = [*_api.__all__, "Job"] if name == "__all__" else getattr(_api, name, None)
        if found is None:
            raise AttributeError(f"module 'preheat' has no attribute {name!r}")
        return globals().setdefault(name, found)

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]


del TYPE_CHECKING
