"""A worker in another process must run the code that this process has, or its fits would be cached
as ours.
"""

import importlib
import platform
import threading
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from quantbag.errors import StudyError
from quantbag.forecast import Learner
from quantbag.workspace.fingerprint.contents import contents_of, outline, release
from quantbag.workspace.fingerprint.digest import code_version

REMEDY = "Install the same code on every worker, and restart the workers so that they load it."
FITTING_CODE = code_version("ensembles", "forecast")
"""Read on import, since the files may be replaced while a worker runs."""
_PROCESS = uuid.uuid4().hex
_checked: set[str] = set()
_checking = threading.Lock()


@dataclass(frozen=True)
class Code:
    """What a run's fits depend on, as the process that started it has it."""

    releases: dict[str, str]
    modules: dict[str, dict[str, str]]
    process: str = _PROCESS
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, learners: Iterable[Learner]) -> "Code":
        found = [contents_of(learner) for learner in learners]
        libraries = {
            "numpy",
            "numba",
            "sklearn",
            *(name for each in found for name in each.libraries),
        }
        named = {name for each in found for name in each.names}
        modules = {
            name: held for each in found for name in each.modules if (held := outline(name, named))
        }
        return cls(_releases(libraries), modules)

    def check(self) -> None:
        """Refuse to fit in a process whose code differs.

        Each process checks once a run, before its first fit.
        """
        if self.process == _PROCESS:
            return
        with _checking:
            if self.run not in _checked:
                differing = self._differences()
                if differing:
                    raise StudyError(
                        f"A worker has other code than this process: {', '.join(differing[:5])}. "
                        f"{REMEDY}"
                    )
                _checked.add(self.run)

    def _differences(self) -> list[str]:
        for name in (*self.releases, *self.modules):
            with suppress(
                ImportError
            ):  # Code that a worker cannot import is sent to it whole, or fails by itself.
                importlib.import_module(name)
        here = _releases(self.releases)
        found = [
            f"{name} {here[name]} for {wanted}"
            for name, wanted in self.releases.items()
            if here[name] != wanted
        ]
        for module, wanted in self.modules.items():
            held = outline(module, wanted)
            if held is not None:
                found += [f"{module}.{name}" for name in wanted if held.get(name) != wanted[name]]
        return found


def _releases(libraries: Iterable[str]) -> dict[str, str]:
    python = ".".join(platform.python_version_tuple()[:2])
    return {name: release(name) for name in libraries} | {
        "quantbag": FITTING_CODE[:8],
        "Python": python,
    }
