"""How code is compiled with Numba, and cached on disk.

Python calls a ``kernel``, and only compiled code calls a ``routine``. Routines and folder kernels
are compiled without Numba's runtime. They cannot allocate, and they count no references, whose
atomic updates would dominate the time of a small step. A plain ``kernel`` does count them, so it
must take no array that a routine returns.
"""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler import Compiler
from numba.extending import overload
from numpy.typing import NDArray

from quantbag.interpreter import call_with_room, collection_paused

Array = NDArray[Any]
F = TypeVar("F", bound=Callable[..., Any])

# Numba compiles a callee anew for each literal argument, but not for these.
ZERO: Any = np.int64(0)
TRUE: Any = np.True_
FALSE: Any = np.False_

# They speed up array expressions and comprehensions, and search every function for them.
_PASSES_FOR_ALLOCATING_CODE = ("nopython_rewrites", "inline_closure_likes")


class _Compiler(Compiler):
    """Numba's compiler, less the work that changes nothing in the compiled code."""

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()  # type: ignore[no-untyped-call]
        if not self.state.flags.nrt:
            pipeline.passes = [
                (step, description)
                for step, description in pipeline.passes
                if step.name() not in _PASSES_FOR_ALLOCATING_CODE
            ]
            pipeline.finalize()
        return [pipeline]

    def compile_extra(self, func: Any) -> Any:
        with collection_paused():
            return call_with_room(super().compile_extra, func)


_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": _Compiler,
}


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(**_OPTIONS, **options, nogil=True)(function)
    # Numba raises where neither the package's folder nor the user's cache can be written.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return cast(F, compiled)


def folder_kernel(function: F) -> F:
    """Compile a ``kernel`` that allocates nothing, and may call routines in its folder.

    Numba would notice an edit only to the function's own file. It names cache files after the
    function, so a digest of the whole folder in that name covers the callees too.
    """
    folder = Path(inspect.getfile(function)).parent
    function.__qualname__ += f"_{_folder_digest(folder)}"
    return kernel(function, _nrt=False)


def routine(function: F, **options: Any) -> F:
    """Compile a function that only compiled code calls."""
    options |= {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True}
    return cast(F, numba.njit(**options)(function))


def inline(function: F) -> F:
    """Compile a ``routine`` that is merged into its callers."""
    return routine(function, forceinline=True)


def by_type(kind: type, special: Any, general: Any) -> Any:
    """Make a routine that chooses between two by the type of its first argument.

    It is ``special`` for that ``kind`` of named tuple, and ``general`` for anything else. The
    choice is made when compiling, so the routine not taken costs nothing.
    """

    def either(*arguments: Any) -> None:
        raise NotImplementedError("Only compiled code calls this.")

    def choose(*argument_types: Any) -> Any:
        is_special = getattr(argument_types[0], "instance_class", None) is kind
        return special.py_func if is_special else general.py_func

    inlined = general.targetoptions.get("forceinline", False)
    options: Any = {**_OPTIONS, "_nrt": False, "forceinline": inlined}
    overload(either, jit_options=options, strict=False)(choose)
    return either


@functools.cache
def _folder_digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]
