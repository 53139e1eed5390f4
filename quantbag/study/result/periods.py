"""A result's figures over any span of its bars."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from quantbag import portfolio
from quantbag.errors import StudyError
from quantbag.market.prices import When, rows_between
from quantbag.portfolio import Performance
from quantbag.portfolio.costs import Rate
from quantbag.study.spec import BENCHMARK


def performance(curves: pd.DataFrame, risk_free: Rate) -> dict[str, Performance]:
    """Measure each model's performance, from time x model equity."""
    return {
        name: portfolio.performance(equity, risk_free=risk_free, benchmark=curves[BENCHMARK])
        for name, equity in curves.items()
    }


def figures(by_model: Mapping[str, Performance]) -> pd.DataFrame:
    table = pd.DataFrame({name: each.to_dict() for name, each in by_model.items()}).T.rename_axis(
        "model"
    )
    return table.rename(columns={"alpha": "benchmark_alpha", "beta": "benchmark_beta"})


def between(
    curves: pd.DataFrame,
    predictions: Iterable[pd.DataFrame],
    risk_free: Rate,
    start: When | None,
    end: When | None,
) -> pd.DataFrame:
    """Returns run from the close before ``start``.

    A model that was ruined by then has no figures.
    """
    rows = rows_between(curves.index, start, end)
    own = curves.iloc[max(rows.start - 1, 0) : rows.stop]
    if len(own) < 2:
        raise StudyError(
            f"The result has no return from {start or 'its start'} to {end or 'its end'}. It "
            f"covers {curves.index[0]} to {curves.index[-1]}."
        )
    errors = []
    for part in predictions:
        part = part[part["time"].between(curves.index[rows.start], own.index[-1])].dropna(
            subset="baseline"
        )
        squares = part[["forecast", "baseline"]].sub(part["actual"], axis=0) ** 2
        errors.append(squares.groupby(part["model"]).mean())
    error = pd.concat(errors)
    table = (
        figures(performance(own.loc[:, own.iloc[0] > 0], risk_free))
        .reindex(curves.columns)
        .rename_axis("model")
    )
    return table.assign(
        mse=error["forecast"], r2_oos=1 - error["forecast"] / error["baseline"].replace(0, np.nan)
    )


def shared_span(calendars: Sequence[pd.DatetimeIndex]) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The first and the last time within which every calendar has returns."""
    if len({index.tz is None for index in calendars}) > 1:
        raise StudyError(
            "Some of these results have a time zone and some none. Compare runs on bars of one "
            "kind."
        )
    start = max(index[min(1, len(index) - 1)] for index in calendars)
    end = min(index[-1] for index in calendars)
    if start > end:
        raise StudyError(
            f"These results share no dates: one starts on {start} and another ends on {end}."
        )
    return start, end
