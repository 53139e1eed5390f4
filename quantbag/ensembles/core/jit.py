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


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    # Numba would notice an edit only to the function's own file. It names cache files after the function, so a digest
    # of this whole folder in the name covers the callees too.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):  # Neither this folder nor the user's cache folder can be written.
        compiled.enable_caching()
    return cast(F, compiled)
