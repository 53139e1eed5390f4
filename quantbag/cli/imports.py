"""Importing the library without the parts of NumPy and SciPy that a study never uses.

scikit-learn's base imports ``scipy.stats``, and with it most of SciPy, which takes several times as
long as all the rest of it. Both import NumPy's Fortran and testing tools. None of these is read,
and NumPy and SciPy import a subpackage when it is first used. So those imports can be answered with
stand-ins. Only the command line does this, since the process is its own and has no other threads
yet.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

from quantbag.interpreter import collection_paused

_UNUSED = ("numpy.f2py", "numpy.testing", "scipy.stats")


def import_library() -> None:
    """Import all that any study needs."""
    import_without("scipy.special", *_UNUSED)
    import_without("quantbag.api")


def import_estimators() -> None:
    """Import what a study with a fitted model needs besides."""
    import_without("sklearn.base", *_UNUSED)


def import_without(name: str, *subpackages: str) -> None:
    """Import a module for good, but these subpackages only if something in them is read."""
    if name in sys.modules:
        return
    with collection_paused(), ExitStack() as stand_ins:
        for subpackage in subpackages:
            stand_ins.enter_context(_standing_in(subpackage))
        import_module(name)
        gc.freeze()  # What imports make is never garbage, so it need not be searched.


@contextmanager
def _standing_in(name: str) -> Iterator[None]:
    """Answer imports of a subpackage with a module that imports it when something is read."""
    package_name, _, short_name = name.rpartition(".")
    package = import_module(package_name)
    stand_in = ModuleType(name)

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
            delattr(package, short_name)

    def read(attribute: str) -> Any:
        withdraw()
        return getattr(import_module(name), attribute)

    if name not in sys.modules:
        vars(stand_in)["__getattr__"] = read
        sys.modules[name] = stand_in
        setattr(package, short_name, stand_in)
    try:
        yield
    finally:
        withdraw()
