"""How code is compiled and cached.

The tree core is compiled without Numba's runtime. It then cannot allocate, and counts no
references, whose atomic updates would dominate the time of a small node. A ``kernel`` does count
them, so it must take no array from the core.
"""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

# Numba compiles a callee anew for each literal argument, but not for these.
ZERO: Any = np.int64(0)
TRUE: Any = np.True_
FALSE: Any = np.False_


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    # Numba would notice an edit only to the function's own file. It names cache files after the
    # function, so a digest of this whole folder in the name covers the callees too.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(**_OPTIONS, **options, nogil=True)(function)
    with contextlib.suppress(
        RuntimeError
    ):  # Neither the package's folder nor the user's cache can be written.
        compiled.enable_caching()
    return cast(F, compiled)


def entry(function: F) -> F:
    """A ``kernel`` of the tree core."""
    return kernel(function, _nrt=False)


def routine(function: F, **options: Any) -> F:
    """Compile a function of the tree core that only compiled code calls."""
    return cast(
        F,
        numba.njit(**{**_OPTIONS, **options, "_nrt": False, "no_cpython_wrapper": True})(function),
    )


def inline(function: F) -> F:
    """A ``routine`` that is merged into its callers."""
    return routine(function, forceinline=True)


def by_type(kind: type, special: Any, general: Any) -> Any:
    """A routine that is ``special`` where its first argument is that ``kind`` of named tuple, and
    else ``general``.

    The choice is made when compiling, so the one not taken costs nothing.
    """

    def either(*arguments: Any) -> None:
        raise NotImplementedError("Only compiled code calls this.")

    def choose(*arguments: Any) -> Any:
        return (
            special if getattr(arguments[0], "instance_class", None) is kind else general
        ).py_func

    options: Any = {
        **_OPTIONS,
        "_nrt": False,
        "forceinline": general.targetoptions.get("forceinline", False),
    }
    overload(either, jit_options=options, strict=False)(choose)
    return either
