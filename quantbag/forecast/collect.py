"""The jobs' outputs, gathered into tables across tickers and refits."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from quantbag.forecast.dataset import Dataset
from quantbag.forecast.fitted import Arrays
from quantbag.forecast.jobs import Job, chosen
from quantbag.timing import Ints

FORECAST_COLUMNS = ("forecast", "baseline", "members_low", "members_high", "agreement")
CURVE_COLUMNS = ("model", "fold", "n_estimators", "train_mse", "test_mse", "baseline_mse")
_AVERAGED = ("_mse", "_error", "_variance", "_correlation", "oob_score")


@dataclass(frozen=True, eq=False)
class Fitting:
    """What every fit of a study gave. A group is a ticker, or the pool of them all."""

    jobs: Sequence[Job]
    outputs: Sequence[Arrays]
    features: list[str]
    index: pd.DatetimeIndex

    def take_forecasts(
        self, datasets: Mapping[str, Dataset], places: Mapping[str, Ints], n_rows: int
    ) -> dict[str, Arrays]:
        """Move them out of the outputs into arrays by model; ``places`` says where in those each group's rows are."""
        by_model: dict[str, Arrays] = defaultdict(lambda: {name: np.full(n_rows, np.nan) for name in FORECAST_COLUMNS})
        for job, output in self._of(folds=False):
            rows = places[job.group][slice(*datasets[job.group].row.searchsorted((job.fit_row, job.end_row)))]
            for name, values in by_model[job.model].items():
                values[rows] = output.pop(name, np.nan)
        return dict(by_model)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each model, fold and ensemble size. Tickers are weighted by their rows."""
        parts = defaultdict(list)
        for job, output in self._of(folds=True):
            parts[job.model, job.fold].append(output)
        tables = [_pooled(outputs).assign(model=model, fold=fold) for (model, fold), outputs in parts.items()]
        table = pd.concat(tables or [pd.DataFrame(columns=CURVE_COLUMNS)])
        order = {model: place for place, model in enumerate(dict.fromkeys(table["model"]))}
        table = table.sort_values("model", key=lambda names: names.map(order), kind="stable", ignore_index=True)
        return table[[*CURVE_COLUMNS, *table.columns.drop(list(CURVE_COLUMNS))]]

    @cached_property
    def folds(self) -> pd.DataFrame:
        """A row a fold: the first and last decision times of its training and test rows."""
        rows = [
            (job.fold, *self.index[[*output["train_span"], job.fit_row, job.end_row - 1]])
            for job, output in self._of(folds=True)
        ]
        spans = {"train_start": "min", "train_end": "max", "test_start": "min", "test_end": "max"}
        return pd.DataFrame(rows, columns=["fold", *spans]).groupby("fold", as_index=False).agg(spans)

    @cached_property
    def importances(self) -> pd.DataFrame:
        """``model``, ``method``, ``time`` of the fit, ``feature`` and ``importance``, averaged over tickers.

        ``impurity`` and ``splits`` are shares, at each refit. ``permutation`` is the relative rise of the test error
        when the feature is shuffled, in each fold.
        """
        found = defaultdict(list)
        for job, output in zip(self.jobs, self.outputs, strict=True):
            for method in ("impurity", "splits", "permutation"):
                if method in output and output[method].shape == (len(self.features),):
                    found[job.model, method, job.fit_row].append(output[method])
        keys = pd.DataFrame(list(found), columns=["model", "method", "time"])
        keys["time"] = self.index[keys["time"].to_numpy(dtype=int)]
        table = keys.merge(pd.Series(self.features, name="feature"), how="cross")
        return table.assign(importance=np.ravel([np.mean(values, axis=0) for values in found.values()]))

    @cached_property
    def tuning(self) -> pd.DataFrame:
        """``model``, ``ticker``, ``time`` of the fit, ``parameter`` and the ``value`` chosen for it."""
        rows = [
            (job.model, job.group, self.index[job.fit_row], parameter, value)
            for job, output in self._of(folds=False)
            for parameter, value in chosen(job.learner, output["choice"]).items()
        ]
        table = pd.DataFrame(rows, columns=["model", "ticker", "time", "parameter", "value"], dtype=object)
        return table.assign(time=pd.to_datetime(table["time"]))

    @cached_property
    def trees(self) -> dict[str, tuple[str, list[dict[str, Any]]]]:
        """By model: a group, and the top levels of the first tree of its newest fit."""
        drawn = [(job, output) for job, output in self._of(folds=False) if "drawing" in output]
        first = {job.model: (job.group, output["drawing"]) for job, output in reversed(drawn)}
        return {model: (group, json.loads(nodes.item())) for model, (group, nodes) in reversed(first.items())}

    def _of(self, *, folds: bool) -> list[tuple[Job, Arrays]]:
        pairs = zip(self.jobs, self.outputs, strict=True)
        return [(job, output) for job, output in pairs if (job.fold if folds else job.forecasts)]


def _pooled(outputs: list[Arrays]) -> pd.DataFrame:
    """One fold of one model over its groups. A fit that has fewer sizes keeps the errors of its largest."""
    sizes = max((output["n_estimators"] for output in outputs), key=lambda sizes: (len(sizes), sizes[-1]))
    table = {"n_estimators": sizes}
    for name in dict.fromkeys(name for output in outputs for name in output if name.endswith(_AVERAGED)):
        having = [output for output in outputs if name in output]
        values = [
            np.interp(sizes, output["n_estimators"], np.broadcast_to(output[name], output["n_estimators"].shape))
            for output in having
        ]
        counts = [output["train_rows" if name.startswith(("train", "oob")) else "test_rows"] for output in having]
        table[name] = np.average(values, axis=0, weights=counts)
    rows = {name: sum(int(output[name]) for output in outputs) for name in ("train_rows", "test_rows")}
    return pd.DataFrame(table).assign(**rows)
