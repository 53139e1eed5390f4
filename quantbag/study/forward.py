"""The forward record: what a study published, and what that earned."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from quantbag.evidence import Verdict


@dataclass(frozen=True, eq=False)
class Forward:
    """A study's current record. Times of bars are as in its prices; times of day are in UTC."""

    record: int
    """Its number among the study's records, from 1. An edit starts another."""
    began_at: pd.Timestamp
    """When its first signal was published."""
    first_bar: pd.Timestamp
    """The newest bar at that time. The verdict rests on the bars up to it."""
    verdict: Verdict
    sentence: str
    """As they were when the record began. The findings saved with it carry the same, and the p-values of that day."""
    signals: pd.DataFrame
    """``signals.csv``, with every record of the study, in order of publication: ``time`` of the decision, ``ticker``,
    ``model``, ``forecast``, ``weight`` (NaN is hold), ``published_at``, ``late`` and ``record``."""
    latest: pd.DataFrame
    """The rows of ``signals`` that are the targets for the next fill. Empty if the prices are older than the log."""
    missed: pd.DatetimeIndex
    """The bars since ``first_bar`` with a decision that was never published."""
    late: pd.DatetimeIndex
    """The bars with a signal of this record that was published after its fill time."""
    revisions: pd.DataFrame
    """Signals whose weight would differ on today's prices: ``time``, ``ticker``, ``model``, ``forecast`` and ``weight``
    as published, ``revised_forecast`` and ``revised_weight``."""
    pnl: pd.DataFrame
    """``time``, ``model`` and cumulative net returns since ``first_bar``, where all are 0: ``forward``, of the
    published signals alone; and ``low``, ``median`` and ``high``, the 95% range expected from the backtest up to
    ``first_bar`` (NaN if that is too short)."""

    @property
    def standing(self) -> pd.DataFrame:
        """The last row of ``pnl``, by model."""
        return self.pnl.drop_duplicates("model", keep="last").set_index("model").drop(columns="time")

    def to_dict(self) -> dict[str, Any]:
        """What ``summary.json`` holds under ``forward``."""
        return {
            "record": self.record,
            "began_at": self.began_at.isoformat(),
            "first_bar": stamps(pd.DatetimeIndex([self.first_bar]))[0],
            "missed": stamps(self.missed),
            "late": stamps(self.late),
            "revisions": rows_of(self.revisions),
            "pnl": dict(zip(self.standing.index, rows_of(self.standing), strict=True)),
        }


@dataclass(frozen=True)
class IndexEntry:
    """A study's row in ``reports/index.html``. What a study that has only ever failed lacks is None."""

    name: str
    verdict: Verdict | None
    last_bar: str | None
    status: str
    """``ok``, or the message with which the last step failed."""
    status_at: pd.Timestamp
    """When the last step or run ended, in UTC."""
    link: str | None
    """The report's URL, relative to the index and already percent-encoded."""

    @property
    def failed(self) -> bool:
        return self.status != "ok"


def stamps(times: pd.DatetimeIndex) -> list[str]:
    """Times as text; bars with no time of day as dates."""
    return list(times.astype(str))


def rows_of(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A table as JSON can hold it: times as text, and None where a value is missing."""
    times = table.select_dtypes(["datetime", "datetimetz"]).astype(str)
    rows: list[dict[str, Any]] = table.assign(**times).astype(object).where(table.notna(), None).to_dict("records")
    return rows
