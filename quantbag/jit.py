"""How kernels are compiled and cached.

The estimators have their own way, in ``ensembles/core/jit.py``.
"""

import contextlib
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls.

    It releases the GIL, and is cached on disk where that can be written.
    """
    compiled = numba.njit(error_model="numpy", nogil=True, **options)(function)
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return cast(F, compiled)


def folder_kernel(function: F) -> F:
    """A ``kernel`` that allocates nothing, and calls routines in other files of its folder.

    Numba would notice an edit only to the function's own file, so a digest of the folder goes into
    its name.
    """
    files = sorted(Path(inspect.getfile(function)).parent.glob("*.py"))
    function.__qualname__ += (
        "_" + hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]
    )
    return kernel(function, _nrt=False)


def routine(function: F, **options: Any) -> F:
    """Compile a function that only compiled code calls.

    It cannot allocate, and so need not count references.
    """
    options |= {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(error_model="numpy", **options)(function))


def inline(function: F) -> F:
    """A ``routine`` that is merged into its callers."""
    return routine(function, forceinline=True)
