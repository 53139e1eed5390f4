"""The part of ``Result`` that needs the prices, and so is not in a saved folder: books, features
and fitted models.
"""

from functools import cached_property
from typing import Any

import pandas as pd

from quantbag.errors import StudyError
from quantbag.market import Prices
from quantbag.market.prices import When
from quantbag.portfolio import Book
from quantbag.study.backtest import Backtest
from quantbag.study.result import inspection
from quantbag.study.result.saved import Saved
from quantbag.study.run import Run
from quantbag.study.spec import BENCHMARK, Spec


class ResultRun:
    source: Run | Saved

    @property
    def run(self) -> Run:
        """The stages of the run, which a loaded result lacks.

        :meta private:
        """
        if isinstance(self.source, Saved):
            raise StudyError(
                f"This result was loaded from {self.source.folder}, which holds its tables and "
                "verdict but no prices or models. Run the study again to reach those; its fits "
                "are cached."
            )
        return self.source

    @property
    def study(self) -> Spec:
        """The settings that were run."""
        return self.run.spec

    @property
    def prices(self) -> Prices:
        """The traded tickers' bars."""
        return self.run.prices

    @property
    def backtest(self) -> Backtest:
        """The weights and books of the run.

        :meta private:
        """
        return self.run.backtest

    @property
    def books(self) -> dict[str, Book]:
        """Each model's accounts, then the benchmark's."""
        return self.backtest.books | {BENCHMARK: self.backtest.benchmark}

    @cached_property
    def features(self) -> pd.DataFrame:
        """What the fitted models saw: a column for each feature, indexed by the decision's ``time``
        and ``ticker``.
        """
        return inspection.features(self.run)

    def model(self, name: str, ticker: str | None = None, at: When | None = None) -> Any:
        """The estimator that made a forecast, fitted again from its seed.

        Parameters
        ----------
        name
            The model's name in the study.
        ticker
            Needed where each of several tickers has a model of its own.
        at
            A date; the model is that of the newest forecast by then. By default the newest of all.

        Returns
        -------
        A fitted estimator that takes rows of ``features``. Where the study had to fill in missing values for it, it is
        the last step of a pipeline that does so.

        Examples
        --------
        >>> import quantbag as qb
        >>> study = qb.Study(models=["forest"], n_estimators=10, refit_every=1000, folds=0)
        >>> result = study.run(qb.sample_prices(), workspace=None)
        >>> newest = result.model("forest").predict(result.features.tail(1))
        >>> bool(newest[0] == result.predictions["forecast"].iloc[-1])
        True
        """
        return inspection.refit(self.run, name, ticker, at).estimator

    def explain(self, name: str, ticker: str | None = None, at: When | None = None) -> pd.Series:
        """How much each feature added to one forecast.

        Parameters
        ----------
        name, ticker, at
            As in ``model``. The ticker is needed wherever there are several.

        Returns
        -------
        Shapley values by feature, sampled over 500 training rows, and ``baseline``, the mean forecast for those rows.
        They sum to the forecast.

        Examples
        --------
        >>> import quantbag as qb
        >>> result = qb.Study(models=["linear"], lags=2, folds=0).run(qb.sample_prices(), workspace=None)
        >>> result.explain("linear", at="2010-06-01").index.tolist()
        ['lag_1', 'lag_2', 'baseline']
        """
        return inspection.refit(self.run, name, ticker, at, of_one_ticker=True).explain()

    def partial_dependence(
        self,
        name: str,
        feature: str,
        ticker: str | None = None,
        at: When | None = None,
        *,
        points: int = 20,
    ) -> pd.Series:
        """How a model's forecast moves with one feature, the others staying as they were in
        training.

        Parameters
        ----------
        name, ticker, at
            As in ``model``.
        feature
            A column of ``features``.
        points
            How many of the feature's quantiles to try.

        Returns
        -------
        The mean forecast, indexed by the feature's value.

        Examples
        --------
        >>> import quantbag as qb
        >>> result = qb.Study(models=["linear"], folds=0).run(qb.sample_prices(), workspace=None)
        >>> len(result.partial_dependence("linear", "lag_1", points=5))
        5
        """
        return inspection.refit(self.run, name, ticker, at).partial_dependence(
            feature, max(points, 1)
        )
