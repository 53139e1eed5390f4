"""What a record of release 0.1.0 or 0.2.0 did not store, found again. No other record comes here.

Those releases logged only a digest of the strategy. The registry has the settings and the returns
of the run that opened the record. The record's next publication stores both in the log.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from quantbag.errors import QuantbagError
from quantbag.live.records import Record
from quantbag.live.signals import Strategy
from quantbag.live.strategy import is_digest
from quantbag.study.identity import identities
from quantbag.study.run import Run
from quantbag.study.spec import Spec
from quantbag.workspace.fingerprint.digest import digest
from quantbag.workspace.fingerprint.strategy import StrategyWalk
from quantbag.workspace.registry import Registry
from quantbag.workspace.trials import IDENTITY_PREFIX


class EarlierRecord:
    """A record in which only earlier releases have published."""

    def __init__(self, record: Record, root: Path, name: str) -> None:
        self._publication = record.publications[-1]
        self._registry = Registry(root)
        self._run = _opening_run(self._registry, record, name)
        self.release = "0.1.0" if self._publication.format == 1 else "0.2.0"
        self._has_same_release = record.publications[0].format == self._publication.format

    def strategy(self, today: Strategy, as_written: Strategy) -> Strategy:
        """Give the record's settings, with ``today``'s in the place of those that were not kept.

        ``today`` has that release's defaults filled in, and ``as_written`` has not.
        """
        # A record of 0.1.0 that went on under 0.2.0 did so with other settings than its first.
        if self._run is None or not self._has_same_release:
            return today
        opaque = {name: value for name, value in today.settings.items() if _is_opaque(name, value)}
        settings = {
            name: value
            for name, value in _flattened(self._run["spec"], "")
            if not any(f"{name}.".startswith(f"{other}.") for other in opaque)
        }
        settings["exclude"] = sorted(settings["exclude"])
        for name in settings.keys() & today.settings.keys() - set(today.given):
            # It was left out then too. Today it is named, as that release's default.
            if name in as_written.settings and settings[name] == as_written.settings[name]:
                settings[name] = today.settings[name]
        if settings.get("costs.max_participation") == "none":
            settings["costs.max_participation"] = None
        # The registry has the tickers that were traded, and not those that were listed.
        listed: Any = today.settings.get("tickers")
        if not listed or set(listed) - set(settings["exclude"]) == set(settings["tickers"]):
            settings["tickers"] = listed
        sections = {name.partition(".")[0] for name in today.settings}
        compared = [
            name
            for name, value in settings.items()
            if name in today.settings or (value and name.partition(".")[0] in sections)
        ]
        return Strategy(release=self.release, settings=settings | opaque, given=compared)

    def is_unedited(self, written: Spec, run: Run, today: Strategy) -> bool:
        """Whether a study whose plain settings are the record's is known to be its strategy."""
        is_plain = not any(_is_opaque(name, value) for name, value in today.settings.items())
        if is_plain and self._run and self._has_same_release:
            return True
        return identity_in_0_2_0(written, run) == self._publication.identity

    def returns(self) -> pd.DataFrame | None:
        """Give the backtest's net returns, time x model, in UTC with no zone, if they were kept."""
        if self._run is None:
            return None
        trials = self._run["trials"].items()
        return pd.DataFrame(
            {model: self._registry.trial(number).returns["net"] for model, number in trials}
        )


class _WalkOf020(StrategyWalk):
    """It counted libraries' pickles, default tuples and what scikit-learn adds to a class."""

    def is_written(self, name: str, member: Any) -> bool:
        return not name.startswith("__") or super().is_written(name, member)

    def is_default(self, value: Any, default: Any) -> bool:
        is_scalar = isinstance(value, str | int | float | None)
        return is_scalar and type(value) is type(default) and value == default

    def library_state(self, instance: Any) -> Any:
        with suppress(Exception):  # Locks, connections and the like have no pickle.
            return joblib.hash(instance)
        return None


def identity_in_0_2_0(written: Spec, run: Run) -> str:
    """Digest a study as release 0.2.0 did. ``run`` has that release's defaults."""
    models = identities(written, run.forecasting.learners, _WalkOf020)
    bare = {name: identity.removeprefix(IDENTITY_PREFIX) for name, identity in models.items()}
    listed = sorted(written.tickers) if run.prices.members is None else []
    return digest([bare, listed, sorted(written.exclude), written.start, written.interval])


def _opening_run(registry: Registry, record: Record, name: str) -> dict[str, Any] | None:
    """The registry may have been deleted since, and the run's number given to another."""
    assert record.opening
    try:
        run = registry.run(record.opening.run_id or 0)
    except QuantbagError:
        return None
    return run if (run["name"], run["last_bar"]) == (name, record.opening.first_bar) else None


def _is_opaque(name: str, value: Any) -> bool:
    """Whether the registry's text of a setting cannot be compared with today's value."""
    return is_digest(value) or (name.endswith(".kind") and isinstance(value, list))


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Name the registry's settings as ``strategy_of`` does."""
    if name == "models":
        value = {model["name"]: model for model in value}
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value, 1))
    if not isinstance(value, dict):
        yield name, value
        return
    for key, part in value.items():
        yield from _flattened(part, f"{name}.{key}" if name else key)
