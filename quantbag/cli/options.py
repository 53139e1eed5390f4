"""The options that commands share, and the study that they describe."""

import functools
import inspect
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from quantbag.cli import imports
from quantbag.errors import refusing_exits
from quantbag.storage import named, user_path, workspace_root

if TYPE_CHECKING:
    from quantbag.api import Study
    from quantbag.forecast import Model

DEFAULT_STUDY = "study.toml"
log = logging.getLogger(__name__)

StudyFile = Annotated[
    Path | None,
    Argument(metavar="[STUDY.toml]", help="Default: the workspace's study.toml, if there is one."),
]
Tickers = Annotated[
    list[str] | None,
    Option(metavar="T", help="A Yahoo symbol, or with --prices one to pick. Repeatable."),
]
PricePaths = Annotated[
    list[Path] | None, Option(metavar="PATH", help="A price file or folder. Repeatable.")
]
Workspace = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="The folder of data/ and reports/. Default: QUANTBAG_WORKSPACE, else here.",
    ),
]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="Where to write the report. Default: reports/NAME.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Start = Annotated[
    str | None, Option(metavar="DATE", help="The first date, inclusive, as 2020-01-31.")
]
End = Annotated[str | None, Option(metavar="DATE", help="The last date, inclusive.")]
Interval = Annotated[
    str | None, Option(help="Yahoo's bar length, such as 1d, 1wk or 15m. Default: 1d.")
]
Read = Annotated[
    list[str] | None,
    Option(
        metavar="KEY=VALUE",
        help="An option for reading prices, such as date_order=dmy. Repeatable.",
    ),
]


@dataclass(frozen=True)
class RunOptions:
    """What ``run``, ``stress`` and ``update`` all take."""

    study_file: StudyFile = None
    ticker: Tickers = None
    prices: PricePaths = None
    start: Start = None
    end: End = None
    interval: Interval = None
    read: Read = None
    estimators: Annotated[
        int | None, Option(metavar="N", help="Members of each ensemble. Default: 300.")
    ] = None
    seed: Annotated[int | None, Option(metavar="N", help="The study's seed. Default: 0.")] = None
    jobs: Annotated[int | None, Option(metavar="N", help="Fits at once. Default: all cores.")] = (
        None
    )
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the fits on this Dask scheduler.")
    ] = None
    save_as: Annotated[
        str | None,
        Option(metavar="FORMAT", help="Save the long tables as csv or parquet. Default: csv."),
    ] = None
    out: Out = None
    workspace: Workspace = None
    json: Json = False

    @property
    def root(self) -> Path:
        return workspace_root(self.workspace)

    def folder(self, name: str) -> Path:
        return user_path(self.out) if self.out else named(self.root / "reports", name)

    def study(self) -> "Study":
        """The study file's settings, overridden by the flags."""
        imports.import_library()
        from quantbag.api import Study

        default = self.root / DEFAULT_STUDY
        file = self.study_file or (default if default.is_file() else None)
        study = Study.from_file(file) if file else Study()
        changed = study.replace(**self._changes(study))
        if any(model.is_fitted for model in changed.models):
            imports.import_estimators()
        if study.tickers and self.prices and not self.ticker:
            return _with_tickers_if_loaded(changed, study.tickers)
        return changed

    def _changes(self, study: "Study") -> dict[str, Any]:
        """The settings that the flags replace."""
        from quantbag.market import ReadOptions

        changes: dict[str, Any] = {}
        for name in ("start", "end", "interval", "seed", "jobs", "scheduler", "save_as"):
            if getattr(self, name) is not None:
                changes[name] = getattr(self, name)
        if self.prices or self.ticker:
            paths = [user_path(path).absolute() for path in self.prices or ()]
            changes["prices"] = paths
            changes["tickers"] = self.ticker or ()
            if not self.study_file:
                changes["name"] = _name_for(self.ticker or [path.stem for path in paths])
        if self.read:
            flags = ReadOptions.from_flags(self.read).model_dump(exclude_unset=True)
            changes["read"] = study.read.model_dump(exclude_unset=True) | flags
        if self.estimators is not None:
            changes["n_estimators"] = self.estimators
            changes["models"] = [_resized(model, self.estimators) for model in study.models]
        return changes


def _with_tickers_if_loaded(study: "Study", tickers: tuple[str, ...]) -> "Study":
    """Keep a study file's tickers on other prices, if those have them all."""
    from quantbag.market import load_prices
    from quantbag.market.tickers import NO_MATCH, match_tickers

    options = study.read.model_dump(exclude_unset=True)
    loaded = load_prices(list(study.prices), **options, start=study.start, end=study.end)
    if NO_MATCH not in match_tickers(list(tickers), loaded.tickers):
        return study.replace(tickers=tickers)
    log.warning("%r lacks some of the study's tickers, so all of its own are traded.", loaded)
    return study


def _resized(model: "Model", size: int) -> "Model":
    """The model with ``size`` in place of its own number of members, if it has one."""
    if "n_estimators" not in model.params:
        return model
    return model.replace(params=model.params | {"n_estimators": size})


def _name_for(sources: list[str]) -> str:
    """Name a study after its first few tickers or files."""
    more = [f"and-{len(sources) - 3}-more"] if len(sources) > 3 else []
    return re.sub(r"[\W_]+", "-", "-".join(sources[:3] + more).lower()).strip("-") or "study"


def takes_run_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the fields of ``RunOptions`` as options, passed as its first argument."""
    shared = inspect.signature(RunOptions).parameters
    extra = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def wrapper(**values: Any) -> None:
        with refusing_exits():
            command(RunOptions(**{name: values.pop(name) for name in shared}), **values)

    signature = inspect.Signature([*shared.values(), *extra])
    wrapper.__signature__ = signature  # type: ignore[attr-defined]
    wrapper.__annotations__ = {
        name: parameter.annotation for name, parameter in signature.parameters.items()
    }
    return wrapper
