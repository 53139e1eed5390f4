"""How the kernel is compiled and cached."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]
# Without its runtime Numba cannot allocate, and counts no references: atomic counts would dominate a small node.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER = {**_OPTIONS, "no_cpython_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    # Numba would notice an edit only to the function's own file. It names cache files after the function, so a digest
    # of this whole folder in the name covers the callees too.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(**_OPTIONS, nogil=True)(function)
    with contextlib.suppress(RuntimeError):  # Neither this folder nor the user's cache folder can be written.
        compiled.enable_caching()
    return cast(F, compiled)


def routine(function: F) -> F:
    """Compile a function that only compiled code calls."""
    return cast(F, numba.njit(**_INNER)(function))


def inline(function: F) -> F:
    """A ``routine`` that is merged into its callers."""
    return cast(F, numba.njit(**_INNER, forceinline=True)(function))
