"""Which forward record a study belongs to.

It is the record's strategy if its settings and code are as the record stored them. If they look
different, as they may on another Python or library, the evidence decides: a study that reproduces
the record's last signals and its past returns is the same strategy.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.live.decisions import SAME_WEIGHT, beside_today
from quantbag.live.migration import EarlierRecord
from quantbag.live.records import Record, Records, as_bars
from quantbag.live.signals import PastReturns, Strategy
from quantbag.live.strategy import (
    differences,
    has_same_plain_settings,
    strategy_of,
    with_defaults_of,
)
from quantbag.market import Prices
from quantbag.study.backtest import Backtest
from quantbag.study.former_defaults import RELEASES
from quantbag.study.run import Run
from quantbag.study.spec import Spec
from quantbag.words import listed

EXACT = 1e-7
ROUNDED = 1e-3
"""How far the sums of past returns may differ. Where no plain setting has changed, a vendor may
have rescaled and rounded its prices and volumes anew.
"""
SAME_FORECAST = 1e-4
"""Of the largest forecast: how far the last signals of a study that looks edited may differ."""
DUST = 1e-5
"""The least such tolerance for releases before 0.3.0, which placed orders however small."""


@dataclass(frozen=True)
class Continuation:
    """A study's run, and the record that it adds to."""

    run: Run
    strategy: Strategy
    record: Record | None
    """None if a record must begin."""
    changes: list[str]
    """How the study differs from that record or, if there is none, from the last one."""


class _Candidate:
    """A study with the defaults of a record, set beside that record's settings."""

    def __init__(self, record: Record, written: Spec, root: Path) -> None:
        self.record = record
        self.written = written
        stored = record.strategy
        self.earlier = None
        if stored is None:
            self.earlier = EarlierRecord(record, root, written.name)
            stored = Strategy(release=self.earlier.release, settings={}, given=[])
        self.release = stored.release
        self.spec = written
        with suppress(StudyError):  # The record's defaults may not suit an edited study.
            self.spec = with_defaults_of(stored, written)
        self.today = strategy_of(written, self.spec, self.release)
        if self.earlier:
            stored = self.earlier.strategy(self.today, strategy_of(written, written, self.release))
        self.changes = differences(stored, self.today)
        self.tolerance = ROUNDED if has_same_plain_settings(stored, self.today) else EXACT

    def is_unedited(self, run: Run) -> bool:
        if self.changes:
            return False
        return self.earlier is None or self.earlier.is_unedited(self.written, run, self.today)

    def is_reproduced(self, backtest: Backtest, records: Records) -> bool:
        """Whether a backtest gives the record's last signals and its past returns."""
        last = self.record.publications[-1]
        signals = records.of(self.record)
        past = last.past
        returns = self.earlier.returns() if self.earlier else None
        if returns is not None:
            logged = pd.to_datetime(signals["time"].max(), utc=True).tz_localize(None)
            past = _sums(returns, min(returns.index[-1], logged))
        if past:
            signals = signals[signals["published_at"] == last.published_at]
            signals = signals.drop_duplicates(["ticker", "model"], keep="last")
        if set(signals["model"]) != set(backtest.predictions):
            return False
        tolerance = self.tolerance
        both = beside_today(backtest, signals.dropna(subset="forecast"))
        leeway = both["forecast"].abs().max() * (SAME_FORECAST if self.changes else 10 * ROUNDED)
        is_same = (
            len(both) > 0
            and _agree(both["forecast"], both["revised_forecast"], leeway)
            and _agree(both["weight"], both["revised_weight"], SAME_WEIGHT)
        )
        if not (is_same and past):
            return is_same
        if self.earlier:
            tolerance = max(tolerance, DUST)
        today = past_returns(backtest, as_bars([past.before], backtest.market.traded)[0])
        return all(
            model in today.sums and _sums_agree(sums, today.sums[model], tolerance)
            for model, sums in past.sums.items()
        )


def continue_record(
    spec: Spec, records: Records, prices: Prices, root: Path, run_with: Callable[[Spec], Run]
) -> Continuation:
    """Run a study with the defaults of the record that it belongs to, or else with today's."""
    runs: list[tuple[Spec, Run]] = []

    def run_once(settings: Spec) -> Run:
        for earlier_settings, run in runs:
            if earlier_settings is settings:
                return run
        runs.append((settings, run_with(settings)))
        return runs[-1][1]

    candidates = [_Candidate(record, spec, root) for record in records.open]
    for candidate in _worth_trying(candidates, prices):
        try:
            run = run_once(candidate.spec)
        except StudyError:
            if not candidate.changes or candidate.spec is spec:
                raise
            continue
        if candidate.is_unedited(run) or candidate.is_reproduced(run.backtest, records):
            strategy = strategy_of(spec, run.spec, candidate.release)
            return Continuation(run, strategy, candidate.record, candidate.changes)

    run = run_once(spec)
    changes = _why_not(candidates[0], prices) if candidates else []
    return Continuation(run, strategy_of(spec, run.spec, RELEASES[-1]), None, changes)


def record_of(run: Run, records: Records, root: Path) -> Record | None:
    """Find the record of a study that has been run with today's defaults."""
    pinned = run.spec.replace(adaptive_defaults=False)
    candidates = [_Candidate(record, pinned, root) for record in records.open]
    for candidate in _worth_trying(candidates, run.prices):
        has_same_defaults = candidate.spec is pinned
        if has_same_defaults and candidate.is_unedited(run):
            return candidate.record
        if candidate.is_reproduced(run.backtest, records):
            return candidate.record
    return None


def past_returns(backtest: Backtest, before: pd.Timestamp) -> PastReturns:
    returns = {model: trial.returns["net"] for model, trial in backtest.trials.items()}
    return _sums(pd.DataFrame(returns), before)


def _worth_trying(candidates: list[_Candidate], prices: Prices) -> list[_Candidate]:
    """Choose the records whose settings are the study's, and then the last one, if it differs."""
    unchanged = [candidate for candidate in candidates if not candidate.changes]
    changed = [candidate for candidate in candidates[:1] if candidate.changes]
    return [
        candidate
        for candidate in (*unchanged, *changed)
        if _keeps_most_tickers(candidate.record, prices)
    ]


def _why_not(candidate: _Candidate, prices: Prices) -> list[str]:
    if not _keeps_most_tickers(candidate.record, prices):
        gone = sorted(candidate.record.tickers - set(prices.tickers))
        return [f"the prices lack {listed(gone)}", *candidate.changes]
    return candidate.changes or ["your code or tables no longer give its signals and returns"]


def _keeps_most_tickers(record: Record, prices: Prices) -> bool:
    """Settings need not name the tickers. But if most are gone, it is another study."""
    tickers = record.tickers
    return 2 * len(tickers & set(prices.tickers)) >= len(tickers)


def _sums(returns: pd.DataFrame, before: pd.Timestamp) -> PastReturns:
    """The bar itself is left out, as some markets may not have had it yet."""
    past = returns[returns.index < before]
    sums = {model: (past[model].sum(), past[model].pow(2).sum()) for model in past}
    return PastReturns(before=str(before), sums=sums)


def _agree(stored: pd.Series, today: pd.Series, tolerance: float) -> bool:
    return bool(np.allclose(stored, today, rtol=0, atol=tolerance, equal_nan=True))


def _sums_agree(stored: tuple[float, float], today: tuple[float, float], tolerance: float) -> bool:
    size = np.sqrt(stored[1])
    return bool((np.abs(np.subtract(stored, today)) <= tolerance * np.array([size, size**2])).all())
