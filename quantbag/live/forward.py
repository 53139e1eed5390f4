"""The forward record: what a study published, and what that earned."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import StorageError
from quantbag.evidence import ForwardTest, Trial, expected_range, forward_test
from quantbag.live.account import Account
from quantbag.live.audit import recovery_note
from quantbag.live.continuity import record_of
from quantbag.live.decisions import SAME_WEIGHT, beside_today, in_prices
from quantbag.live.earnings import forward_books, forward_growth, has_doubts, held_and_gone
from quantbag.live.log import open_log
from quantbag.live.orders import Orders
from quantbag.live.records import PUBLISHED, Record, Records
from quantbag.portfolio import Book
from quantbag.portfolio.curves import Curve
from quantbag.study.backtest import Backtest
from quantbag.study.readings import trial_of
from quantbag.study.run import Run
from quantbag.words import listed
from quantbag.workspace.tables import json_rows

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Forward:
    """A study's current record. Times of bars are as in its prices; times of day are in UTC."""

    record: int
    """Its number among the study's records, from 1. An edit starts another."""
    began_at: pd.Timestamp
    """When its first signal was published."""
    first_bar: pd.Timestamp
    """The newest bar at that time. The verdict rests on the bars up to it."""
    signals: pd.DataFrame
    """``signals.csv``, with every record of the study, in order of publication: ``time`` of the
    decision, ``ticker``, ``model``, ``forecast``, ``weight`` (NaN is hold), ``published_at``,
    ``late`` and ``record``.
    """
    latest: pd.DataFrame
    """The rows of ``signals`` that are the targets for the next fill.

    Empty if the prices are older than the log.
    """
    missed: pd.DatetimeIndex
    """The bars since ``first_bar`` with a decision that was never published."""
    late: pd.DatetimeIndex
    """The bars with a signal of this record that was published after its fill time."""
    revisions: pd.DataFrame
    """Signals whose weight would differ on today's prices: ``time``, ``ticker``, ``model``,
    ``forecast`` and ``weight`` as published, ``revised_forecast`` and ``revised_weight``.
    """
    pnl: pd.DataFrame
    """``time``, ``model`` and cumulative net returns at each bar from ``first_bar``: ``forward``,
    of the published signals alone; and ``low``, ``median`` and ``high``, the 95% range expected
    from the backtest up to ``first_bar`` (NaN if that is too short). ``p`` is that of ``test``.
    """
    test: ForwardTest = field(default_factory=lambda: forward_test({}))
    """Whether the published signals have shown an alpha.

    It stays valid however often it is read.
    """
    books: dict[str, Book] = field(default_factory=dict)
    """By model, the account that trades the published signals."""
    notes: tuple[str, ...] = ()
    """Recoveries of the log, and signals that do not count."""
    holds_verdict: bool = True
    """Whether the result beside it has the verdict of ``first_bar``, as an update's has, and not a
    fresh one.
    """
    orders: Orders | None = None
    """Tonight's: for your account, or else for one that has followed the paper record."""
    account: Account | None = None
    """Your account beside the paper record, once its fills are given."""

    @property
    def standing(self) -> pd.DataFrame:
        """The last row of ``pnl``, by model."""
        return (
            self.pnl.drop_duplicates("model", keep="last").set_index("model").drop(columns="time")
        )

    def to_dict(self) -> dict[str, Any]:
        """What ``summary.json`` holds under ``forward``.

        :meta private:
        """
        return {
            "record": self.record,
            "began_at": self.began_at.isoformat(),
            "first_bar": stamps(pd.DatetimeIndex([self.first_bar]))[0],
            "missed": stamps(self.missed),
            "late": stamps(self.late),
            "revisions": json_rows(self.revisions),
            "pnl": dict(zip(self.standing.index, json_rows(self.standing), strict=True)),
            "test": {"edge": self.test.edge, "sentence": self.test.sentence},
            "notes": list(self.notes),
            "orders": json_rows(self.orders.sheet) if self.orders else None,
            "account": self.account.to_dict() if self.account else None,
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        """Give the tables to save beside the report, by file.

        :meta private:
        """
        tables = {"signals.csv": self.signals}
        if self.orders:
            tables["orders.csv"] = self.orders.sheet
        if self.account:
            tables["details/account.csv"] = self.account.values
            tables["details/account_gap.csv"] = self.account.gap.reset_index()
            tables["details/fills.csv"] = self.account.fills
            tables["details/unfilled_orders.csv"] = self.account.unfilled
        return tables


def follow(backtest: Backtest, records: Records, record: Record) -> Forward:
    """The record, set beside today's prices and backtest."""
    prices = backtest.market.traded
    signals = records.of(record)
    first_bar = records.first_bar(record)
    known = in_prices(signals, prices)
    current = prices.index[-1] >= records.counted["time"].max()
    latest = known.drop_duplicates(["ticker", "model"], keep="last") if current else known[:0]
    books = forward_books(backtest, signals, first_bar)
    growth = forward_growth(backtest, books, records, record)
    test = forward_test({model: _trial(backtest, model, growth[model]) for model in growth})
    return Forward(
        record=record.number,
        began_at=pd.Timestamp(record.publications[0].published_at).tz_convert("UTC"),
        first_bar=first_bar,
        signals=records.signals[PUBLISHED],
        latest=latest[PUBLISHED].reset_index(drop=True),
        missed=_missed(backtest, signals, first_bar),
        late=pd.DatetimeIndex(signals.loc[signals["late"], "time"].unique()).sort_values(),
        revisions=_revisions(backtest, known),
        pnl=pd.concat(
            (_pnl(backtest, model, growth[model], test, first_bar) for model in growth),
            ignore_index=True,
        ),
        test=test,
        books=books,
        notes=_notes(records, held_and_gone(signals, prices), has_doubts(prices, first_bar)),
    )


def record_beside(run: Run, root: Path) -> Forward | None:
    """The workspace's record of a study that was only run, for its report to go on showing.

    Nothing is published.
    """
    try:
        signal_log = open_log(root, run.spec.name)
        signal_log.check()
    except StorageError as error:
        log.warning("This report leaves out the forward record. %s", error)
        return None
    if not signal_log.entries:
        return None
    records = Records(signal_log.entries, run.prices)
    record = record_of(run, records, root)
    if record is None:
        log.warning(
            "The forward record of %s has other settings or defaults, so this report leaves it "
            "out.",
            run.spec.name,
        )
        return None
    return replace(follow(run.backtest, records, record), holds_verdict=False)


def _missed(backtest: Backtest, signals: pd.DataFrame, first_bar: pd.Timestamp) -> pd.DatetimeIndex:
    decided = backtest.decided.loc[first_bar:]
    # A ticker that joined later brings past decisions with it, which nobody could have published.
    joined = signals.groupby("ticker")["time"].min().reindex(decided.columns)
    first_rows = decided.index.searchsorted(joined.fillna(decided.index.max()))
    unpublished = decided.to_numpy() & joined.notna().to_numpy()
    unpublished &= np.arange(len(decided))[:, None] >= first_rows
    # A target with no forecast came before its ticker's bar, and is not that bar's decision.
    published = signals.dropna(subset="forecast")
    rows = decided.index.get_indexer(published["time"])
    columns = decided.columns.get_indexer(published["ticker"])
    is_known = (rows >= 0) & (columns >= 0)
    unpublished[rows[is_known], columns[is_known]] = False
    return decided.index[unpublished.any(axis=1)].rename("time")


def _revisions(backtest: Backtest, signals: pd.DataFrame) -> pd.DataFrame:
    both = beside_today(backtest, signals)
    weights = (both["weight"], both["revised_weight"])
    is_same = np.isclose(*weights, rtol=0, atol=SAME_WEIGHT, equal_nan=True)
    return both[~is_same].reset_index(drop=True)


def _trial(backtest: Backtest, model: str, growth: pd.Series) -> Trial:
    always_long = backtest.as_loaded.comparators[model].equity
    curve, comparator = (
        Curve(equity.to_numpy(), growth.index, backtest.costs.risk_free)
        for equity in (growth, always_long.reindex(growth.index))
    )
    return trial_of(model, curve, comparator, horizon=1, fill="next_open")


def _pnl(
    backtest: Backtest, model: str, growth: pd.Series, test: ForwardTest, first_bar: pd.Timestamp
) -> pd.DataFrame:
    expected = expected_range(
        backtest.curves[model]["equity"].loc[:first_bar].pct_change(), len(growth) - 1
    )
    expected = expected.reindex(range(len(growth)), fill_value=0.0).reset_index(drop=True)
    table = pd.DataFrame(
        {"time": growth.index, "model": model, "forward": growth.to_numpy() - 1}
    ).join(expected)
    return table.assign(p=test.p[model].reindex(growth.index).ffill().fillna(1.0).to_numpy(float))


def _notes(records: Records, gone: list[str], doubtful: bool) -> tuple[str, ...]:
    notes = list(map(recovery_note, records.recoveries))
    void = records.void
    if len(void):
        notes.append(
            f"Signals dated {', '.join(sorted(set(stamps(void['time'])))[:3])} were published "
            "before that bar could exist. They stay in the log, and count for nothing."
        )
    if gone:
        notes.append(
            f"The prices no longer hold {listed(gone, 10)}. What the record made or lost on them "
            "stands as it was last logged, and nothing that became of them since is counted."
        )
    if doubtful:
        notes.append(
            "Some price moves since the record began may be faults in the data. Each model's "
            "forward return is, at every bar, the lower of its values with and without them."
        )
    return tuple(notes)


def stamps(times: pd.DatetimeIndex | pd.Series) -> list[str]:
    """Times as text; bars with no time of day as dates."""
    return list(times.astype(str))
