"""Importing scikit-learn without the parts of SciPy that our estimators never use.

scikit-learn's base imports ``scipy.stats``, and with it most of SciPy, which takes five times as
long as all the rest of it. It only keeps the name ``scipy``, and SciPy imports a subpackage when
that is first read. So the import can be answered with a stand-in. Only the command line does this,
since the process is its own and has no other threads yet.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


def import_without(name: str, postponed: str) -> None:
    """Import a module, but another that it imports only if something in that one is read."""
    if postponed in sys.modules:
        import_module(name)
        return
    stand_in = ModuleType(postponed)

    def withdraw() -> None:
        if sys.modules.get(postponed) is stand_in:
            del sys.modules[postponed]

    def read(attribute: str) -> Any:
        withdraw()
        return getattr(import_module(postponed), attribute)

    vars(stand_in)["__getattr__"] = read
    sys.modules[postponed] = stand_in
    try:
        import_module(name)
    finally:
        withdraw()
