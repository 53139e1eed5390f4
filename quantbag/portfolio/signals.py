"""``Signals``: all that a rule is handed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.market import Prices
from quantbag.market.columns import changed
from quantbag.portfolio.risk import RISK_WINDOW, Risk


@dataclass(frozen=True, eq=False)
class Signals:
    """What a rule may know.

    Frames are time x ticker, one row a decision, and a row is known at that bar's close.

    Examples
    --------
    >>> import quantbag as qb
    >>> def when_calm(signals):
    ...     return signals.share_out((signals.latest > 0) & (signals.volatility < 0.015))
    >>> study = qb.Study(models=["momentum"], positions={"rule": when_calm})
    >>> sorted(set(study.run(qb.sample_prices(), workspace=None).weights["weight"]))
    [0.0, 1.0]
    """

    forecast: pd.DataFrame
    """The expected return over the horizon, or a formula's value; NaN where a ticker has had no new
    one.
    """
    eligible: pd.DataFrame
    """Whether a ticker has had a forecast by then, is in the universe, and is not written off."""
    cost: float | pd.DataFrame = 0.0
    """What a trade costs one way, as a fraction of its value: a frame where that differs by ticker
    or time.
    """
    agreement: pd.DataFrame | None = None
    """The share of the ensemble's members that are on its side, from 0 to 1."""
    probability: pd.DataFrame | None = None
    """The probability of a rise, for a direction target."""
    find_prices: Callable[[], Prices] | None = field(default=None, repr=False)
    """Makes ``prices``, which are large and which most rules never read."""
    risk_window: int = RISK_WINDOW
    stopped: pd.DataFrame | bool = False
    """Whether a ticker's bars have stopped, for more than a holiday."""
    baseline: pd.DataFrame | None = None
    """What the model would forecast with no skill: the mean of the labels that it was
    trained on.
    """
    horizon: int = 1
    """The bars that a forecast covers."""

    @property
    def index(self) -> pd.DatetimeIndex:
        """The times of the decisions."""
        return self.forecast.index

    def map(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> Self:
        """The same change made to every frame of decisions. The prices stay as they are.

        :meta private:
        """
        frames = {}
        for attribute in fields(self):
            value = getattr(self, attribute.name)
            if isinstance(value, pd.DataFrame):
                frames[attribute.name] = change(value)
        return replace(self, **frames)

    @cached_property
    def latest(self) -> pd.DataFrame:
        """Each eligible ticker's newest forecast, carried over holidays but not over a halt."""
        return self.forecast.ffill().where(self.eligible > self.stopped)

    @cached_property
    def prices(self) -> Prices:
        """The traded tickers' bars up to the last decision, with those between decisions."""
        if self.find_prices is None:
            raise StudyError(
                "These signals were made without prices. Call the rule through target_weights."
            )
        return self.find_prices()

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        """Each column of the study's outside tables, by name, as it was known at each decision."""
        return changed(self.prices.tables, lambda frame: frame.loc[self.index])

    @cached_property
    def groups(self) -> pd.DataFrame:
        """The name of each ticker's group; None where it has none."""
        if self.prices.groups is None:
            raise StudyError(
                "The rule reads signals.groups, and the study has none. Give it groups."
            )
        names = np.array([*self.prices.group_names, None], object)
        codes = self.prices.groups.loc[self.index].to_numpy()
        no_group = len(names) - 1
        return self._frame(names[np.fmin(codes, no_group).astype(int)])  # fmin replaces NaN

    @property
    def beta(self) -> pd.DataFrame:
        """Each ticker's trailing beta to the tickers' mean return, as ``neutral`` uses it."""
        return self._frame(self._risk.beta)

    @property
    def volatility(self) -> pd.DataFrame:
        """Each ticker's trailing volatility, a bar."""
        return self._frame(self._risk.volatility)

    @cached_property
    def _risk(self) -> Risk:
        return Risk(self.prices, self.prices.index.get_indexer(self.index), self.risk_window)

    def _frame(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values, self.index, self.forecast.columns, dtype=values.dtype)

    def share_out(self, positions: pd.DataFrame) -> pd.DataFrame:
        """Share the account equally among the eligible tickers.

        Parameters
        ----------
        positions
            Time x ticker, from -1 to 1. NaN keeps the position before.

        Returns
        -------
        Weights: each position over the number of tickers that are eligible then.

        Examples
        --------
        >>> import pandas as pd
        >>> forecast = pd.DataFrame({"A": [0.01], "B": [-0.01]})
        >>> Signals(forecast, eligible=forecast.notna()).share_out(forecast > 0).values.tolist()
        [[0.5, 0.0]]
        """
        eligible = self.eligible
        if not (positions.index is eligible.index and positions.columns is eligible.columns):
            eligible = eligible.reindex(
                positions.index, columns=positions.columns, fill_value=False
            )
        n_eligible = self.eligible.to_numpy().sum(axis=1, keepdims=True)
        held = timing.carried_forward(np.where(eligible.to_numpy(), positions.to_numpy(float), 0.0))
        weights = np.where(np.isnan(held), 0.0, held) / np.maximum(n_eligible, 1)
        return pd.DataFrame(weights, positions.index, positions.columns, copy=False)


class Rule(Protocol):
    def __call__(self, signals: Signals, /) -> pd.DataFrame:
        """Target weights, time x ticker, with NaN for hold.

        A row may depend only on the rows up to it.
        """
