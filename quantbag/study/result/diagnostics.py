"""The part of ``Result`` that looks behind the money: how the forecasts order the tickers, and what
factors explain.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.evidence.means import mean_test
from quantbag.settings import as_list
from quantbag.study.result import cross_section
from quantbag.study.result.result_tables import ResultTables
from quantbag.study.run import Run


class Diagnostics(ResultTables):
    """Returns here are before costs, except the factors'. Only the verdict allows for the number of
    trials.
    """

    def ic(self, horizons: int | Sequence[int] | None = None) -> pd.DataFrame:
        """The information coefficient: on each date, the rank correlation of the forecasts with the
        returns to come.

        Parameters
        ----------
        horizons
            Bars from the decision's fill to the fill that ends the return. By default 1, 5, 10, 21,
            63 and the study's own; a loaded result has only those.

        Returns
        -------
        ``time`` of the decision, ``model``, ``horizon`` and ``ic`` (Spearman's, across tickers).

        Examples
        --------
        >>> import quantbag as qb
        >>> closes = qb.sample_prices().close.assign(ECHO=lambda close: close.shift(50)).dropna()
        >>> result = qb.Study(models=["reversal"]).run(closes, workspace=None)
        >>> result.ic([1, 5]).columns.tolist()
        ['time', 'model', 'horizon', 'ic']
        """
        self._needs_tickers("The IC", 2)
        if horizons is None:
            return self.table("ic")
        wanted = list(
            dict.fromkeys(_count("horizons", each, 1) for each in as_list(horizons) or [None])
        )
        if isinstance(self.source, Run):
            return cross_section.ic(self.source, wanted)
        table = self.table("ic")
        absent = set(wanted) - set(table["horizon"])
        if absent:
            raise StudyError(
                f"{self.source.folder} holds the IC at horizons "
                f"{table['horizon'].unique().tolist()}, and not at {min(absent)}. It has no "
                "prices to work out others from: run the study again; its fits are cached."
            )
        return table[table["horizon"].isin(wanted)].reset_index(drop=True)

    def ic_decay(self, horizons: int | Sequence[int] | None = None) -> pd.DataFrame:
        """How the IC changes with the horizon.

        Parameters
        ----------
        horizons
            As in ``ic``.

        Returns
        -------
        A row for each ``model`` and ``horizon``: the mean ``ic``, its ``std`` from date to date, the share of dates on
        which it is ``positive``, and the mean's ``t``, which allows for the overlap of long returns.

        Examples
        --------
        >>> import quantbag as qb
        >>> closes = qb.sample_prices().close.assign(ECHO=lambda close: close.shift(50)).dropna()
        >>> result = qb.Study(models=["reversal"]).run(closes, workspace=None)
        >>> result.ic_decay()["horizon"].tolist()
        [1, 5, 10, 21, 63]
        """
        bars = pd.Index(self.table("equity")["time"].unique())
        rows = []
        for (model, horizon), own in self.ic(horizons).groupby(["model", "horizon"], sort=False):
            values = own["ic"]
            gaps = np.diff(bars.get_indexer(own["time"]))
            overlap = int(np.ceil(horizon / np.median(gaps))) if len(gaps) else 1
            test = mean_test(values.to_numpy(), overlap)
            rows.append((model, horizon, test.mean, values.std(), (values > 0).mean(), test.t))
        return pd.DataFrame(rows, columns=["model", "horizon", "ic", "std", "positive", "t"])

    def quantiles(self, n: int = cross_section.QUANTILES) -> pd.DataFrame:
        """What the tickers went on to make, in bins of each date's forecasts.

        Parameters
        ----------
        n
            The number of bins. A date with fewer tickers is left out, and tied forecasts stay in
            one bin.

        Returns
        -------
        ``time`` of the decision, ``model``, ``quantile`` (1 is the lowest forecasts) and ``return``: the mean label,
        over the study's horizon. Where the label is a direction, it is the mean of the returns behind it.

        Examples
        --------
        >>> import quantbag as qb
        >>> closes = qb.sample_prices().close.assign(ECHO=lambda close: close.shift(50)).dropna()
        >>> result = qb.Study(models=["reversal"]).run(closes, workspace=None)
        >>> result.quantiles(2)["quantile"].unique().tolist()
        [1, 2]
        """
        n = _count("n", n, 2)
        self._needs_tickers(f"Sorting into {n} quantiles", n)
        if n == cross_section.QUANTILES and len(self.table("quantiles")):
            return self.table("quantiles")
        if isinstance(self.source, Run):
            return cross_section.quantiles(self.source, n)
        if "probability" in self.source.provenance["units"].values():
            raise StudyError(
                f"{self.source.folder} holds directions, and not the returns that {n} quantiles "
                f"need. Ask for {cross_section.QUANTILES}, or run the study again; its fits are "
                "cached."
            )
        return cross_section.quantiles_of_saved(self.table("predictions"), n)

    def quantile_spread(self, n: int = cross_section.QUANTILES) -> pd.DataFrame:
        """The highest quantile's return less the lowest's.

        Parameters
        ----------
        n
            As in ``quantiles``.

        Returns
        -------
        ``time``, ``model`` and ``spread``, on the dates on which both quantiles have a ticker.

        Examples
        --------
        >>> import quantbag as qb
        >>> closes = qb.sample_prices().close.assign(ECHO=lambda close: close.shift(50)).dropna()
        >>> result = qb.Study(models=["reversal"]).run(closes, workspace=None)
        >>> result.quantile_spread(2).columns.tolist()
        ['time', 'model', 'spread']
        """
        return cross_section.spreads(self.quantiles(n), n)

    def cautious_quantiles(self, n: int) -> pd.DataFrame:
        """``quantiles`` on the reading of any doubtful moves that is worse for each model.

        A saved result has five.

        :meta private:
        """
        if n == cross_section.QUANTILES:
            table = self.table("cautious_quantiles")
        elif isinstance(self.source, Run):
            table = cross_section.cautious_quantiles(self.source, _count("n", n, 2))
        else:
            table = pd.DataFrame()
        return table if len(table) else self.quantiles(n)

    @property
    def ic_by_group(self) -> pd.DataFrame:
        """``time``, ``model``, ``group`` and the ``ic`` among that group's tickers, at the study's
        horizon. It is empty for a study with no ``groups``.
        """
        return self.table("ic_by_group")

    @property
    def autocorrelation(self) -> pd.DataFrame:
        """``time``, ``model`` and ``autocorrelation``: the rank correlation of a date's forecasts
        with the ones before. The nearer it is to 1, the less the model needs to trade.
        """
        return self.table("autocorrelation")

    @property
    def factors(self) -> pd.DataFrame:
        """A row for each ``model`` and ``factor``, then for ``alpha`` and ``cash``: the ``beta``,
        its ``t``, and that row's part of the net ``return`` (a year), of the ``pnl`` and of the
        variance (``variance_share``). It is empty for a study with no ``factors``.
        """
        return self.table("factors")

    @property
    def factor_pnl(self) -> pd.DataFrame:
        """``time``, ``model``, ``factor`` and ``pnl``.

        Each time's rows sum to the change of equity.
        """
        return self.table("factor_pnl")

    def _needs_tickers(self, what: str, least: int) -> None:
        count = len(self.source.provenance["data"]["tickers"])
        if count < least:
            raise StudyError(
                f"{what} takes {least} or more tickers on a date, and the study has {count}. Add "
                "tickers."
            )


def _count(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise StudyError(f"{name} = {value!r}: it should be a whole number, {least} or more.")
    return int(value)
