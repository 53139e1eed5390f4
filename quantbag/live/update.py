"""The scheduled step: the pipeline of a run, then its newest decisions published."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantbag import clock
from quantbag.errors import StudyError, TryAgainError
from quantbag.live import freshness
from quantbag.live.basis import with_basis_checked
from quantbag.live.deadlines import Hours
from quantbag.live.earnings import forward_books, forward_growth
from quantbag.live.forward import Forward, decisions, find_record, follow, stamps
from quantbag.live.levels import with_levels
from quantbag.live.log import SignalLog, open_log
from quantbag.live.orders import Orders, make_orders
from quantbag.live.records import Record, Records
from quantbag.live.signals import FROZEN, SIGNAL, Earned, Opening, Publication
from quantbag.live.status import note_logged
from quantbag.market import Prices, yahoo
from quantbag.study.backtest import Backtest
from quantbag.study.conclusion import conclude
from quantbag.study.execution.fitting import Progress
from quantbag.study.identity import former_record_identity, record_identity
from quantbag.study.market_data import find_market_data
from quantbag.study.result.result import Result
from quantbag.study.run import run_study
from quantbag.study.spec import Spec
from quantbag.workspace.tables import json_rows

CHANGED_DEFAULTS = (
    " Release 0.1.0 wrote the last one, and its default trees were shallower. To go on with that "
    "record, set min_samples_leaf = 0.1 on each tree model that has no such setting (1 on "
    "adaboost)."
)
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class Update:
    """What ``Study.update`` did.

    Attributes
    ----------
    result
        Today's backtest, with the verdict of the day on which the record began.
    forward
        The forward record.
    report
        The page's path.

    Examples
    --------
    >>> import quantbag as qb
    >>> step = qb.Study(models=["momentum"]).update(qb.sample_prices())
    >>> step.signals["weight"].tolist(), step.report.name
    ([1.0], 'report.html')
    """

    result: Result
    forward: Forward
    published: int
    """How many signals this step added to the log."""
    report: Path
    stale: pd.Series
    """The last bar of each ticker whose prices have fallen behind the others'. These get
    no order.
    """

    def __repr__(self) -> str:
        signs = [f"Survivorship: {sign}" for sign in self.result.survivorship]
        return "\n".join(
            [self.result.evidence.sentence, *signs, self.signals.to_string(index=False)]
        )

    @property
    def signals(self) -> pd.DataFrame:
        """The published targets for the next fill; a weight of NaN is hold."""
        return self.forward.latest

    @property
    def targets(self) -> pd.DataFrame:
        """``signals`` as the forward record will act on them, with the levels of its positions, in
        quoted prices.

        ``weight`` is 0 where an ``exit`` is due or keeps the ticker flat. docs/scheduling.md lists
        the other columns.
        """
        return with_levels(self.signals, self.forward.books, self.result.prices)

    def orders(self, capital: float, holdings: Mapping[str, float] | None = None) -> Orders:
        """What takes your account to each model's targets.

        Parameters
        ----------
        capital
            The account's value: its cash and its holdings of the study's tickers, in the unit of
            the quotes.
        holdings
            The shares held, by ticker; negative for a short.

        Returns
        -------
        ``Orders``, in whole shares.

        Examples
        --------
        >>> import quantbag as qb
        >>> step = qb.Study(models=["momentum"]).update(qb.sample_prices())
        >>> step.orders(100_000, {"NASDAQ": 10}).table["shares"].tolist()  # 15 shares at 6,635, less the 10 held
        [5]
        """
        return make_orders(
            self.targets, self.result.prices, capital, holdings or {}, stale=self.stale.index
        )

    def to_dict(self) -> dict[str, Any]:
        """What ``quantbag update --json`` prints.

        Returns
        -------
        The content of ``summary.json``, with ``published``, ``signals``, ``targets``, ``stale`` and ``report``.

        Examples
        --------
        >>> import quantbag as qb
        >>> step = qb.Study(models=["momentum"]).update(qb.sample_prices())
        >>> step.to_dict()["signals"][0]["ticker"]
        'NASDAQ'
        """
        step = {
            "published": self.published,
            "signals": json_rows(self.signals),
            "report": str(self.report),
        }
        step["targets"] = json_rows(
            self.targets.drop(columns=["forecast", "published_at", "late", "record"])
        )
        step["stale"] = dict(zip(self.stale.index, stamps(self.stale), strict=True))
        return self.result.to_dict() | {"forward": self.forward.to_dict()} | step


def check_schedulable(spec: Spec) -> None:
    if isinstance(spec.holdout, float):
        raise StudyError(
            f"holdout = {spec.holdout} is a share of the bars, so each new bar would move it and "
            "change past forecasts. Give the date on which testing starts, or remove it."
        )


def take_step(
    spec: Spec, given: Any, root: Path, report: Path, progress: Progress | None
) -> tuple[Update, TryAgainError | None]:
    """The step, and the error with which to end it once its report is saved.

    The caller holds the study's lock.
    """
    check_schedulable(spec)
    signal_log = open_log(root, spec.name)
    signal_log.check()
    note_logged(root, spec.name, signal_log.count)
    market = find_market_data(spec, given, root, require_current=True)
    prices, yahoo_root = market.traded, root if given is None and not spec.prices else None
    freshness.refuse_future_bars(market.loaded)
    records = Records(signal_log.entries, prices)
    freshness.refuse_older_prices(spec.name, prices, records.counted["time"])
    stale = freshness.stale_tickers(prices)
    awaited = [
        ticker
        for ticker in stale.index
        if yahoo_root and yahoo.is_awaited(ticker, interval=spec.interval, workspace=yahoo_root)
    ]
    stale = stale.drop(awaited)
    freshness.refuse_half_refreshed(prices, stale)

    # In an update, `end` stands for today's date. It is left out of the run so that it starts no
    # new trial or record.
    run = run_study(spec.replace(end=None), market, root, progress)
    backtest = run.backtest
    record = find_record(run, records)
    result = conclude([run], root, once=True, look=record is None)[0]
    new = _newest_decisions(backtest, records.of(record), awaited)
    overdue = None
    if len(new):
        _publish(
            signal_log,
            result,
            records,
            record,
            new.assign(due=_deadlines(spec, prices, new, yahoo_root)),
        )
        note_logged(root, spec.name, signal_log.count)
        records = Records(signal_log.entries, prices)
        record = records.all[record.number - 1 if record else -1]
    else:
        signal_log.seal()
        overdue = None if yahoo_root else freshness.stopped_growing(prices, spec.end)
        own = records.of(record)
        if not overdue and own["due"].max() <= clock.now():
            last = prices.stamp(own["time"].max())
            log.warning(
                "There is no decision after %s, and the fill time of its signal has passed.", last
            )
    assert record and record.opening
    forward = follow(backtest, records, record)
    _warn_of_old_prices(forward.latest, stale, prices)
    return Update(
        _as_judged(result, record.opening, forward.first_bar), forward, len(new), report, stale
    ), overdue


def _publish(
    signal_log: SignalLog,
    result: Result,
    records: Records,
    record: Record | None,
    new: pd.DataFrame,
) -> None:
    """Add the signals to ``record``, or with None begin another.

    ``records`` are the log's so far.
    """
    run = result.run
    prices = result.prices
    identity = record_identity(run)
    earned = _earned(run.backtest, records, record) if record else None
    is_renamed = record is not None and record.publications[-1].identity != identity
    now = clock.now().floor("s")
    new = new.assign(
        time=stamps(new["time"]), late=(now >= new["due"]) | (run.spec.fill == "same_close")
    )
    signal_log.append(
        Publication(
            identity=identity,
            continues=former_record_identity(run) if is_renamed else None,
            published_at=now,
            opening=None if record else _opening(result, prices.stamp(prices.index[-1])),
            earned=earned,
            signals=[tuple(row.values()) for row in json_rows(new[list(SIGNAL)])],
        )
    )
    if record is None and records.all:
        hint = CHANGED_DEFAULTS * (signal_log.entries[-2].format == 1)
        number = len(records.all) + 1
        log.warning(
            "%s has no open record of this strategy, so record %d begins.%s",
            run.spec.name,
            number,
            hint,
        )
    late = new[new["late"]]
    if len(late):
        unknown = any(prices.listing(ticker).closes_utc is None for ticker in late["ticker"])
        hint = ' If the exchange had yet to open, set timezone = "America/New_York", say, under the study\'s [read].'
        log.warning(
            "The signal of %s is late: its fill time has passed.%s",
            late["time"].max(),
            hint * unknown,
        )


def _earned(backtest: Backtest, records: Records, record: Record) -> Earned:
    books = forward_books(backtest, records.of(record), records.first_bar(record))
    last = forward_growth(backtest, books, records, record).iloc[-1]
    return Earned(
        bar=backtest.market.traded.stamp(last.name), returns=(last.dropna() - 1).to_dict()
    )


def _newest_decisions(
    backtest: Backtest, published: pd.DataFrame, awaited: list[str]
) -> pd.DataFrame:
    """Each ticker's newest decision, unless it is published.

    That is the decision on its own last bar, or a later rebalancing that fell on one of its
    holidays. A missing bar counts as a holiday only once the ticker's market would have closed that
    day, and it is no ``awaited`` mutual fund.
    """
    prices = backtest.market.traded
    now = clock.now()
    decided = backtest.decided
    weighted = np.any(
        [book.weights.reindex(prices.index).notna() for book in backtest.books.values()], axis=0
    )
    if not prices.intraday:
        hours = pd.to_timedelta(
            [prices.listing(ticker).closes_utc for ticker in prices.tickers], unit="h"
        )
        weighted[-1] &= ~(prices.index[-1].tz_localize("UTC") + hours > now)
    decided = decided | weighted
    for ticker in awaited:
        decided[ticker] &= prices.close[ticker].notna()
    newest = decided.loc[::-1, decided.any()].idxmax()
    newest = newest[~(newest <= published.groupby("ticker")["time"].max().reindex(newest.index))]
    new = decisions(backtest, newest.reset_index(drop=True), pd.Series(newest.index))
    # A ticker that has just appeared has weights of 0 on earlier bars. Nobody decided those.
    speaks = new.loc[new["forecast"].notna() | (new["weight"].abs() > 0), "ticker"]
    before_it_came = ~new["ticker"].isin([*published["ticker"].unique(), *speaks]) & new[
        "time"
    ].isin(published["time"])
    return new[~before_it_came]


def _deadlines(
    spec: Spec, prices: Prices, signals: pd.DataFrame, yahoo_root: Path | None
) -> pd.Series:
    """Yahoo's cache tells each exchange's hours; for other prices they are estimated."""
    due = {}
    for ticker, bar in signals.groupby("ticker")["time"].first().items():
        hours = Hours(prices, ticker)
        opens = (
            yahoo.next_open(ticker, bar, interval=spec.interval, workspace=yahoo_root)
            if yahoo_root
            else None
        )
        due[ticker] = hours.due(opens or hours.next_open(bar, clock.now()), spec.fill)
    return signals["ticker"].map(due)


def _warn_of_old_prices(targets: pd.DataFrame, stale: pd.Series, prices: Prices) -> None:
    """A file that was not refreshed looks like a halt: its ticker's position is carried, at its
    last price.
    """
    carried = stale[stale.index.isin(targets.loc[targets["weight"].abs() > 0, "ticker"])]
    if len(carried):
        log.warning(
            "The prices of %s end early, so they get no order.",
            freshness.with_bars(carried, prices),
        )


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


def _as_judged(result: Result, opening: Opening, first_bar: pd.Timestamp) -> Result:
    returns = result.evidence.returns
    tests = pd.DataFrame(opening.tests).astype(returns.dtypes[FROZEN])
    judgement = opening.model_dump(include={"verdict", "sentence", "trials", "best"})
    return replace(
        result,
        evidence=with_basis_checked(result, tests["edge"], first_bar).frozen(
            **judgement, tests=tests
        ),
    )
