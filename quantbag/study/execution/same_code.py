"""Checking that a worker runs this process's code, since its fits will be cached as ours."""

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
        libraries = {"numpy", "numba", "sklearn"}
        names: set[str] = set()
        module_names: set[str] = set()
        for learner in learners:
            contents = contents_of(learner)
            libraries.update(contents.libraries)
            names.update(contents.names)
            module_names.update(contents.modules)
        outlines = {module: outline(module, names) for module in sorted(module_names)}
        modules = {module: digests for module, digests in outlines.items() if digests}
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
        """Name each library and each definition that differs in this process."""
        for name in (*self.releases, *self.modules):
            # Code that a worker cannot import is sent to it whole, or fails by itself.
            with suppress(ImportError):
                importlib.import_module(name)
        here = _releases(self.releases)
        differences = [
            f"{name} {here[name]} for {wanted}"
            for name, wanted in self.releases.items()
            if here[name] != wanted
        ]
        for module, wanted in self.modules.items():
            loaded = outline(module, wanted)
            if loaded is not None:
                differences += [
                    f"{module}.{name}" for name in wanted if loaded.get(name) != wanted[name]
                ]
        return differences


def _releases(libraries: Iterable[str]) -> dict[str, str]:
    python = ".".join(platform.python_version_tuple()[:2])
    return {name: release(name) for name in libraries} | {
        "quantbag": FITTING_CODE[:8],
        "Python": python,
    }
