"""The part of ``Result`` that hands out its tables. ``tables`` says how each is made."""

from collections.abc import Iterator

import pandas as pd

from quantbag.errors import StudyError
from quantbag.settings import unknown
from quantbag.study.result.saved import Saved
from quantbag.study.result.tables import TABLES
from quantbag.study.run import Run


class ResultTables:
    source: Run | Saved
    _tables: dict[str, pd.DataFrame]
    _by_time: dict[tuple[str, str], pd.DataFrame]

    def table(self, name: str) -> pd.DataFrame:
        """Any of the result's tables.

        Parameters
        ----------
        name
            One of those that docs/report.md lists, such as ``"costs"`` or ``"ticker_pnl"``.

        Returns
        -------
        A long table, which is empty where the study has no such figures.

        Examples
        --------
        >>> import quantbag as qb
        >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
        >>> result.table("weights").columns.tolist()
        ['time', 'ticker', 'model', 'weight']
        """
        if name not in self._tables:
            self._tables[name] = pd.concat(self.parts(name), ignore_index=True)
        return self._tables[name]

    def parts(self, name: str) -> Iterator[pd.DataFrame]:
        """A table in pieces of whole models, for work that need not hold it all.

        :meta private:
        """
        if name not in TABLES:
            raise StudyError(unknown("table", name, TABLES))
        if name in self._tables:
            return iter([self._tables[name]])
        return (
            self.source.parts(name)
            if isinstance(self.source, Saved)
            else TABLES[name].parts(self.source)
        )

    def by_time(self, column: str, table: str = "equity") -> pd.DataFrame:
        """One column of a table that has a row for each time and model, with the models side by
        side.

        Parameters
        ----------
        column, table
            Their names. The tables of that kind are ``"equity"`` and ``"activity"``.

        Returns
        -------
        Time x model.

        Examples
        --------
        >>> import quantbag as qb
        >>> result = qb.Study(models=["momentum"]).run(qb.sample_prices(), workspace=None)
        >>> result.by_time("equity").iloc[0].to_dict()
        {'momentum': 100000.0, 'buy_and_hold': 100000.0}
        """
        if (table, column) not in self._by_time:
            groups = self.table(table).set_index("time").groupby("model", sort=False)[column]
            self._by_time[table, column] = pd.DataFrame(dict(iter(groups)))
        return self._by_time[table, column].copy()

    @property
    def predictions(self) -> pd.DataFrame:
        """``time`` of the decision, ``ticker``, ``model``, ``forecast``, ``baseline`` (the training
        mean) and ``actual`` (NaN until known), in the target's units. ``members_low`` to
        ``members_high`` holds 95% of the members' forecasts: it is their disagreement, not an
        interval for the return.
        """
        return self.table("predictions")

    @property
    def curves(self) -> pd.DataFrame:
        """Train and test error for each model, fold and ensemble size, beside the
        training mean's.
        """
        return self.table("curves")

    @property
    def folds(self) -> pd.DataFrame:
        """A row a fold: the first and last decision times of its training and test rows."""
        return self.table("folds")

    @property
    def importances(self) -> pd.DataFrame:
        """``model``, ``method``, ``time`` of the fit, ``feature`` and ``importance``, averaged over
        tickers.

        ``impurity`` and ``splits`` are shares, at each refit. ``permutation`` is the relative rise
        of the test error when the feature is shuffled, in each fold. Where features are correlated,
        ``cluster`` is that rise when a feature's whole cluster is shuffled, and the column
        ``cluster`` names the cluster by its first feature.
        """
        return self.table("importances")

    @property
    def tuning(self) -> pd.DataFrame:
        """``model``, ``ticker``, ``time`` of the fit, ``parameter`` and the ``value`` chosen for
        it.

        The default trees' ``shrinkage`` is here too.
        """
        return self.table("tuning")

    @property
    def weights(self) -> pd.DataFrame:
        """``time`` of the decision, ``ticker``, ``model`` and ``weight``.

        Where there is no row, a position is held.
        """
        return self.table("weights")

    @property
    def equity(self) -> pd.DataFrame:
        """``time``, ``model``, ``equity`` and ``gross_equity`` at each close; the benchmark is
        ``buy_and_hold``.

        ``always_long`` is the equity of the model's comparator.
        """
        return self.table("equity")

    @property
    def trades(self) -> pd.DataFrame:
        """``time`` of the fill, ``ticker``, ``model``, ``shares``, ``price`` (both adjusted),
        ``cost``, ``position`` afterwards, the fill's ``reason``, and the order's shares left
        ``unfilled``.
        """
        return self.table("trades")

    @property
    def round_trips(self) -> pd.DataFrame:
        """Each position from flat to flat, with its ``pnl``, ``exit_reason``, ``largest_gain`` and
        ``largest_loss``.
        """
        return self.table("round_trips")

    @property
    def trip_summary(self) -> pd.DataFrame:
        """A row a model, of its closed round trips: ``win_rate``, ``payoff``, ``profit_factor`` and
        their means.
        """
        return self.table("trip_summary")

    @property
    def execution(self) -> pd.DataFrame:
        """A row a model: the ``cost_bps`` that it paid to trade, and how often its orders were
        ``cut``, met a ``locked`` bar or ``expired``, with its ``exits`` and the ``ambiguous`` bars
        among them.
        """
        return self.table("execution")

    @property
    def capacity(self) -> pd.DataFrame:
        """Each model's net return and Sharpe ratio at five sizes of account: ``cash`` from a tenth
        of its own up.
        """
        return self.table("capacity")

    @property
    def coverage(self) -> pd.DataFrame:
        """For each ``column`` of each outside ``table``: the share of the members' bars with a
        value (``coverage``), the ``n_tickers`` that ever have one, and the ``median_age_days`` and
        ``max_age_days`` since it became known.
        """
        return self.table("coverage")

    @property
    def unmatched(self) -> pd.DataFrame:
        """Each ``ticker`` of a ``table``, the universe or the groups that has no prices, with its
        ``rows`` there.
        """
        return self.table("unmatched")
