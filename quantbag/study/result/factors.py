"""How much of each model's return is known factors, and the alpha that is left."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import DataError
from quantbag.evidence import Trial
from quantbag.evidence.means import mean_test
from quantbag.market import Table, read_series
from quantbag.portfolio.costs import accrual
from quantbag.settings import plain
from quantbag.study.backtest import Backtest

ALPHA = "alpha"
CASH = "cash"
SUMMARY = ("model", "factor", "beta", "t", "return", "pnl", "variance_share")
PNL = ("time", "model", "factor", "pnl")
RISK_FREE = ("rf", "risk_free", "riskfree")
PERIODS = {"Y": 300, "Q": 80, "M": 25, "W": 5, "D": 0}
"""Each length of period, with the days between rows from which a table is taken to have it."""
LEAST_SPARE_PERIODS = 10
LONG_WEEKEND = 2
MOST_VOLATILITY = 2.5
"""A year's, as a fraction. Factors that all seem to move more than this are in percent."""


def read_factors(table: Table) -> pd.DataFrame:
    """Returns by date, as fractions.

    In a short or calm file, only their size shows that they are in percent.
    """
    returns = read_series(table)
    yearly = returns.std() * np.sqrt(timing.bars_per_year(returns.index))
    return returns / 100 if yearly.drop(_risk_free(returns)).min() > MOST_VOLATILITY else returns


def _risk_free(returns: pd.DataFrame) -> list[str]:
    return [name for name in returns if plain(name) in RISK_FREE]


@dataclass(frozen=True, eq=False)
class Attribution:
    """A regression of each book's returns on the factors', over the periods that both cover."""

    backtest: Backtest
    given: pd.DataFrame
    """The factors' returns by date, as fractions. A column ``RF`` is the risk-free rate."""

    @cached_property
    def _periods(self) -> tuple[pd.Series, pd.Series]:
        """For each bar, and each row of the factors, the last bar of its period; NaT where the
        other table has none.

        Periods are days, or the longer ones of either table. A day that only one has counts with
        the next they share.
        """
        bars = self.backtest.index
        dates = self.given.index
        lengths = [_period_length(each) for each in (bars, dates)]
        longer = min(lengths, key=list(PERIODS).index)
        ours, theirs = (each.tz_localize(None).to_period(longer) for each in (bars, dates))
        shared = np.intersect1d(ours.asi8, theirs.asi8)
        for times, periods, length in zip((bars, dates), (ours, theirs), lengths, strict=True):
            if (
                length != longer
                and (periods[-1].end_time - times[-1].tz_localize(None)).days > LONG_WEEKEND
            ):
                shared = shared[
                    shared < periods.asi8[-1]
                ]  # That table stops part of the way through a period.
        ends = pd.Series(bars[ours.asi8.searchsorted(shared, "right") - 1]).iloc[
            1:
        ]  # The first began before one did.
        of_bars, of_dates = (
            ends.reindex(shared.searchsorted(each.asi8)) for each in (ours, theirs)
        )
        return of_bars.set_axis(bars), of_dates.set_axis(dates)

    @cached_property
    def _table(self) -> pd.DataFrame:
        """The given returns over each period in which none is missing."""
        ends = self._periods[1]
        table = _compounded(self.given, ends)[self.given.notna().all(axis=1).groupby(ends).all()]
        if len(table) < table.shape[1] + LEAST_SPARE_PERIODS:
            stamp = self.backtest.market.traded.stamp
            bars = self.backtest.index
            dates = self.given.index
            raise DataError(
                f"The factors run from {dates[0].date()} to {dates[-1].date()} and the study "
                f"trades from {stamp(bars[0])} to {stamp(bars[-1])}: they share {len(table)} "
                "periods, too few for a regression. Give factors that cover the study."
            )
        return table

    @cached_property
    def factors(self) -> pd.DataFrame:
        table = self._table.drop(columns=_risk_free(self.given))
        if not table.shape[1] or np.linalg.matrix_rank(table - table.mean()) < table.shape[1]:
            raise DataError(
                f"Of the factors {list(self._table.columns)}, one is constant or a mix of the "
                "others, or there is only the risk-free rate. Give each factor's returns once."
            )
        return table

    @property
    def span(self) -> str:
        return " to ".join(map(self.backtest.market.traded.stamp, self.factors.index[[0, -1]]))

    def _returns(self, model: str, *, comparator: bool = False) -> pd.DataFrame:
        """By period: the ``equity`` at its start, the ``net`` return, and that in ``excess`` of the
        cost of the money.

        Idle money earns the study's risk-free rate. Money at work is charged the factors' own rate,
        since their market return is net of that: otherwise merely holding the market would show it
        as alpha.
        """
        book = (self.backtest.comparators if comparator else self.backtest.books)[model]
        ends = self._periods[0]
        equity = self.backtest.curves[model]["always_long" if comparator else "equity"]
        rate = accrual(equity.index, self.backtest.costs.risk_free)
        bars = pd.DataFrame({"net": equity.pct_change().fillna(0.0), "cash": rate})
        table = _compounded(bars, ends).loc[self.factors.index]
        for name in _risk_free(self.given)[:1]:
            at_work = book.exposure["net"].shift().groupby(ends).mean().loc[table.index]
            table["cash"] += at_work * (self._table[name] - table["cash"])
        return table.assign(
            excess=table["net"] - table["cash"], equity=equity.shift().groupby(ends).first()
        )

    @cached_property
    def _solver(self) -> timing.Floats:
        """Times a series of returns, it gives the intercept and then the betas."""
        return np.linalg.pinv(np.c_[np.ones(len(self.factors)), self.factors])

    def _parts(self, returns: pd.DataFrame) -> pd.DataFrame:
        """Each period's net return, split among the factors, alpha and cash."""
        explained = self.factors * (self._solver @ returns["excess"].to_numpy())[1:]
        left = (returns["excess"] - explained.sum(axis=1)).rename(ALPHA)
        return pd.concat([explained, left, returns["cash"].rename(CASH)], axis=1)

    def _horizon(self, model: str) -> int:
        bars_a_period = self._periods[0].count() / self._periods[0].nunique()
        return int(np.ceil(self.backtest.trials[model].horizon / round(bars_a_period)))

    def summary(self) -> pd.DataFrame:
        tables = []
        per_year = timing.bars_per_year(self.factors.index)
        for model in self.backtest.books:
            returns = self._returns(model)
            parts = self._parts(returns)
            excess = returns["excess"]
            estimates = self._solver @ excess.to_numpy()
            # Each period's part in the error of each estimate, from which the test allows for
            # overlap and fat tails.
            errors = self._solver * (parts[ALPHA] - estimates[0]).to_numpy() * len(excess)
            t = [
                mean_test(value + error, self._horizon(model)).t
                for value, error in zip(estimates, errors, strict=True)
            ]
            figures = {
                "beta": [*estimates[1:], np.nan, np.nan],
                "t": [*t[1:], t[0], np.nan],
                "return": parts.mean() * per_year,
                "pnl": parts.mul(returns["equity"], axis=0).sum(),
                "variance_share": parts.drop(columns=CASH).apply(excess.cov)
                / (excess.var() or np.nan),
            }
            tables.append(
                pd.DataFrame(figures, parts.columns)
                .rename_axis("factor")
                .reset_index()
                .assign(model=model)
            )
        return pd.concat(tables, ignore_index=True)[list(SUMMARY)]

    def pnl(self) -> pd.DataFrame:
        tables = []
        for model in self.backtest.books:
            returns = self._returns(model)
            money = (
                self._parts(returns)
                .mul(returns["equity"], axis=0)
                .rename_axis("time")
                .reset_index()
            )
            tables.append(
                money.melt("time", var_name="factor", value_name="pnl").assign(model=model)
            )
        return pd.concat(tables, ignore_index=True)[list(PNL)]

    def trials(self, model: str) -> tuple[Trial, Trial]:
        """The model's trial over the factors' periods: with the factors taken out, and as it was.

        They come out of the comparator too, so that the alpha is that of one regression on it and
        the factors together.
        """
        own = self._returns(model)
        comparator = self._returns(model, comparator=True)
        parts = self._parts(own)
        whole = replace(self.backtest.trials[model], horizon=self._horizon(model))
        hedged = {
            "net": parts[ALPHA] + parts[CASH],
            "excess": parts[ALPHA],
            "comparator": self._parts(comparator)[ALPHA],
        }
        as_it_was = own[["net", "excess"]].assign(comparator=comparator["excess"])
        return replace(whole, returns=pd.DataFrame(hedged)), replace(whole, returns=as_it_was)


def _compounded(returns: pd.DataFrame, ends: pd.Series) -> pd.DataFrame:
    return (1 + returns).groupby(ends).prod().rename_axis("time") - 1


def _period_length(times: pd.DatetimeIndex) -> str:
    gap = times.to_series().diff().median() / pd.Timedelta(days=1)
    return next((name for name, days in PERIODS.items() if gap >= days), "D")
