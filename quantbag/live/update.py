"""The scheduled step: the pipeline of a run, then its newest decisions published."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantbag import clock
from quantbag.errors import StudyError
from quantbag.live.deadlines import Hours
from quantbag.live.forward import Forward, decisions, follow, record_number, signal_table, stamps
from quantbag.live.orders import Orders, make_orders
from quantbag.live.signals import SIGNAL, Opening, Publication, SignalLog
from quantbag.market import Prices
from quantbag.market.yahoo import next_open
from quantbag.study.backtest import Backtest
from quantbag.study.conclusion import conclude
from quantbag.study.fitting import Progress
from quantbag.study.market_data import find_market_data
from quantbag.study.result import Result
from quantbag.study.run import run_study
from quantbag.study.spec import Spec
from quantbag.workspace.digest import digest
from quantbag.workspace.tables import json_rows

FROZEN = ["alpha_t", "alpha_p", "alpha_p_adjusted", "edge"]
"""The figures that would tell the verdict of the day."""
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class Update:
    """What a step did. ``result`` is today's backtest, with the verdict of the day on which the record began."""

    result: Result
    forward: Forward
    published: int
    """How many signals this step added to the log."""
    report: Path

    def __repr__(self) -> str:
        return f"{self.result.evidence.sentence}\n{self.signals.to_string(index=False)}"

    @property
    def signals(self) -> pd.DataFrame:
        """The published targets for the next fill; a weight of NaN is hold."""
        return self.forward.latest

    def orders(self, capital: float, holdings: Mapping[str, float] | None = None) -> Orders:
        """What takes an account worth ``capital``, with these quoted shares by ticker, to each model's targets."""
        return make_orders(self.signals, self.result.prices, capital, holdings or {})

    def to_dict(self) -> dict[str, Any]:
        """The content of ``summary.json``, with ``published``, ``signals`` and ``report``."""
        step = {"published": self.published, "signals": json_rows(self.signals), "report": str(self.report)}
        return self.result.to_dict() | {"forward": self.forward.to_dict()} | step


def check_schedulable(spec: Spec) -> None:
    if isinstance(spec.holdout, float):
        raise StudyError(
            f"holdout = {spec.holdout} is a share of the bars, so each new bar would move it and change past "
            "forecasts. Give the date on which testing starts, or remove it."
        )


def take_step(spec: Spec, given: Any, root: Path, progress: Progress | None) -> tuple[Result, Forward, int]:
    """Today's result, the record, and the number of signals published. The caller holds the study's lock."""
    check_schedulable(spec)
    signal_log = SignalLog(root, spec.name)
    market = find_market_data(spec, given, root, require_current=True)
    # In an update, `end` stands for today's date. It is left out of the run so that it starts no new trial or record.
    run = run_study(spec.replace(end=None), market, root, progress)
    backtest, prices, identity = run.backtest, market.traded, digest(run.identities)
    last_bar = prices.stamp(prices.index[-1])
    logged = signal_table(signal_log.publications, prices)
    record = record_number(signal_log.publications, identity)
    own = logged[logged["record"] == record]
    if behind := bool((logged["time"] > prices.index[-1]).any()):
        gap = f"The prices end on {last_bar}, and {spec.name} has published up to {max(stamps(logged['time']))}."
        if own.empty:
            raise StudyError(
                f"{gap} Its settings have changed, and a new record cannot begin in the past. Use newer prices, or "
                "give the study another name."
            )
        log.warning("%s Nothing is published. If the later date is a mistake, give the study another name.", gap)
    result = conclude([run], root, once=True)[0]
    new = _newest_decisions(backtest, own)
    new = new[:0] if behind else new
    if len(new):
        due = _deadlines(spec, prices, new, root if given is None and not spec.prices else None)
        now = clock.now().floor("s")
        new = new.assign(time=stamps(new["time"]), due=due, late=(now >= due) | (spec.fill == "same_close"))
        signals = [tuple(row.values()) for row in json_rows(new[list(SIGNAL)])]
        opening = _opening(result, last_bar) if own.empty else None
        signal_log.append(Publication(identity=identity, published_at=now, opening=opening, signals=signals))
        _remark(backtest, new, record if opening and record > 1 else None)
    elif not behind and own["due"].max() <= clock.now():
        log.warning("There is no bar after %s, and the fill time of its signal has passed.", last_bar)
    frozen = next(each.opening for each in signal_log.publications if each.identity == identity and each.opening)
    forward = follow(backtest, signal_log.publications, identity)
    _warn_of_old_prices(forward.latest, prices)
    return _as_judged(result, frozen), forward, len(new)


def _newest_decisions(backtest: Backtest, published: pd.DataFrame) -> pd.DataFrame:
    """Each ticker's newest decision, unless it is published.

    That is the decision on its own last bar, or a later rebalancing that fell on one of its holidays. A missing bar
    counts as a holiday only once the ticker's market would have closed that day.
    """
    prices, now = backtest.market.traded, clock.now()
    decided = backtest.decided
    weighted = np.any([book.weights.reindex(prices.index).notna() for book in backtest.books.values()], axis=0)
    if not prices.intraday:
        hours = pd.to_timedelta([prices.listing(ticker).closes_utc for ticker in prices.tickers], unit="h")
        weighted[-1] &= ~(prices.index[-1].tz_localize("UTC") + hours > now)
    decided |= weighted
    newest = decided.loc[::-1, decided.any()].idxmax()
    newest = newest[~(newest <= published.groupby("ticker")["time"].max().reindex(newest.index))]
    return decisions(backtest, newest.reset_index(drop=True), pd.Series(newest.index))


def _deadlines(spec: Spec, prices: Prices, signals: pd.DataFrame, yahoo_root: Path | None) -> pd.Series:
    """Yahoo's cache tells each exchange's hours; for other prices they are estimated."""
    due = {}
    for ticker, bar in signals.groupby("ticker")["time"].first().items():
        hours = Hours(prices, ticker)
        opens = next_open(ticker, bar, interval=spec.interval, workspace=yahoo_root) if yahoo_root else None
        due[ticker] = hours.due(opens or hours.next_open(bar, clock.now()), spec.fill)
    return signals["ticker"].map(due)


def _remark(backtest: Backtest, signals: pd.DataFrame, new_record: int | None) -> None:
    name, prices = backtest.name, backtest.market.traded
    if new_record:
        log.warning("The settings, code, tickers or first bar of %s have changed: record %d begins.", name, new_record)
    if len(late := signals[signals["late"]]):
        unknown = any(prices.listing(ticker).closes_utc is None for ticker in late["ticker"])
        hint = " If the exchange had yet to open, name its time zone, as in --read timezone=America/New_York."
        log.warning("The signal of %s is late: its fill time has passed.%s", late["time"].max(), hint * unknown)


def _warn_of_old_prices(targets: pd.DataFrame, prices: Prices) -> None:
    """A file that was not refreshed looks like a halt: its ticker's position is carried, at its last price."""
    last_bars = targets["ticker"].map(prices.close.apply(pd.Series.last_valid_index))
    # A ticker whose market has yet to close today is one bar behind, and so is its target. That needs no warning.
    carried = (last_bars < targets["time"].clip(lower=prices.index[-2])) & (targets["weight"].abs() > 0)
    if named := dict(zip(targets["ticker"][carried], last_bars[carried], strict=True)):
        ends = ", ".join(f"{ticker} ({prices.stamp(bar)})" for ticker, bar in named.items())
        log.warning("The prices of %s end early, so their targets and orders rest on old bars.", ends)


def _opening(result: Result, first_bar: str) -> Opening:
    found = result.evidence
    return Opening(
        first_bar=first_bar,
        run_id=result.run_id,
        verdict=found.verdict,
        sentence=found.sentence,
        trials=found.trials,
        best=found.best,
        tests=found.returns[FROZEN].to_dict(),
    )


def _as_judged(result: Result, opening: Opening) -> Result:
    returns = result.evidence.returns
    tests = pd.DataFrame(opening.tests).astype(returns.dtypes[FROZEN])
    judgement = opening.model_dump(include={"verdict", "sentence", "trials", "best"})
    return replace(result, evidence=replace(result.evidence, **judgement, returns=returns.assign(**tests)))
