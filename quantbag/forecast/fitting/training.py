"""``Training``: every fit of a study, gathered into tables across tickers and refits."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from statistics import mode

import numpy as np
import pandas as pd

from quantbag.forecast.fitting.jobs import Job, chosen
from quantbag.forecast.fitting.output import Curve, Fit, MemberSpread

CURVE_COLUMNS = ("model", "fold", "n_estimators", "train_mse", "test_mse", "baseline_mse")
NODE_COLUMNS = ("model", "group", "id", "parent", "feature", "threshold", "value", "share")
_AVERAGED = (
    *("train_mse", "test_mse", "baseline_mse", "train_baseline_mse"),
    *(field.name for field in fields(MemberSpread)),
    *("oob_score", "train_error", "test_error", "baseline_error"),
)


@dataclass(frozen=True, eq=False)
class Training:
    """A group is a ticker, or the pool of them all."""

    fits: Sequence[tuple[Job, Fit]]
    features: Mapping[str, Sequence[str]]
    """Each fitted model's, by name."""
    index: pd.DatetimeIndex

    def curves(self) -> pd.DataFrame:
        """A row for each model, fold and ensemble size. Tickers are weighted by their rows."""
        parts = defaultdict(list)
        for job, fit in self.fits:
            if fit.curve:
                parts[job.model, job.fold].append((fit.curve, fit.spread))
        tables = [
            _pooled(curves).assign(model=model, fold=fold)
            for (model, fold), curves in parts.items()
        ]
        table = pd.concat(tables or [pd.DataFrame(columns=CURVE_COLUMNS)])
        order = {model: place for place, model in enumerate(dict.fromkeys(table["model"]))}
        table = table.sort_values(
            "model", key=lambda names: names.map(order), kind="stable", ignore_index=True
        )
        return table[[*CURVE_COLUMNS, *table.columns.drop(list(CURVE_COLUMNS))]]

    def folds(self) -> pd.DataFrame:
        rows = [
            (
                job.fold,
                *self.index[
                    [*fit.curve.train_span, job.split.first_test_row, job.split.test[-1].end - 1]
                ],
            )
            for job, fit in self.fits
            if fit.curve
        ]
        spans = {"train_start": "min", "train_end": "max", "test_start": "min", "test_end": "max"}
        return (
            pd.DataFrame(rows, columns=["fold", *spans]).groupby("fold", as_index=False).agg(spans)
        )

    def importances(self) -> pd.DataFrame:
        """Averaged over tickers.

        A model whose features never cluster has no rows for ``cluster``.
        """
        found = defaultdict(list)
        members = defaultdict(list)
        clustered = {job.model for job, fit in self.fits if fit.curve and _has_clusters(fit.curve)}
        for job, fit in self.fits:
            methods = (
                {"impurity": fit.block.impurity, "splits": fit.block.splits} if fit.block else {}
            )
            if fit.curve:
                methods["permutation"] = fit.curve.permutation
                if job.model in clustered:
                    methods["cluster"] = fit.curve.cluster_permutation
                    members[job.model, "cluster", job.split.first_test_row].append(
                        tuple(fit.curve.cluster)
                    )
            for method, values in methods.items():
                if values is not None and values.shape == (len(self.features[job.model]),):
                    found[job.model, method, job.split.first_test_row].append(values)
        rows = []
        for key, fits in found.items():
            names = self.features[key[0]]
            clusters = (
                [names[first] for first in mode(members[key])]
                if key in members
                else [None] * len(names)
            )
            rows += [
                (*key, *each) for each in zip(names, np.mean(fits, axis=0), clusters, strict=True)
            ]
        table = pd.DataFrame(
            rows, columns=["model", "method", "time", "feature", "importance", "cluster"]
        )
        table = table.assign(time=self.index[table["time"].to_numpy(int)]).astype(
            {"importance": float}
        )
        return table if clustered else table.drop(columns="cluster")

    def tuning(self) -> pd.DataFrame:
        rows = [
            (job.model, job.group, self.index[job.split.first_test_row], parameter, value)
            for job, fit in self.fits
            if fit.block
            for parameter, value in chosen(job.learner, fit.block.choice).items()
        ]
        table = pd.DataFrame(
            rows, columns=["model", "ticker", "time", "parameter", "value"], dtype=object
        )
        return table.assign(time=pd.to_datetime(table["time"]))

    def trees(self) -> pd.DataFrame:
        """The top levels of the first tree of each model's newest fit, a row a node."""
        drawn: dict[str, tuple[str, bytes]] = {}
        for job, fit in self.fits:
            if fit.drawing:
                drawn.setdefault(job.model, (job.group, fit.drawing.nodes))
        rows = [
            node
            | {"model": model, "group": group, "value": np.ravel(node["value"])[-1]}
            | {
                "feature": None
                if node["feature"] is None
                else self.features[model][node["feature"]]
            }
            for model, (group, nodes) in drawn.items()
            for node in json.loads(nodes)
        ]
        return pd.DataFrame(rows, columns=NODE_COLUMNS)


def _has_clusters(curve: Curve) -> bool:
    return len(set(curve.cluster)) < len(curve.cluster)


def _pooled(parts: list[tuple[Curve, MemberSpread | None]]) -> pd.DataFrame:
    """One fold of one model over its groups.

    A fit that has fewer sizes keeps the errors of its largest.
    """
    sizes = max(
        (curve.n_estimators for curve, _ in parts), key=lambda sizes: (len(sizes), sizes[-1])
    )
    table = {"n_estimators": sizes}
    for name in _AVERAGED:
        found = [
            (curve, getattr(spread, name, getattr(curve, name, None))) for curve, spread in parts
        ]
        having = [(curve, figure) for curve, figure in found if figure is not None]
        if having:
            values = [
                np.interp(
                    sizes, curve.n_estimators, np.broadcast_to(figure, curve.n_estimators.shape)
                )
                for curve, figure in having
            ]
            on_train = name.startswith(("train", "oob"))
            counts = [curve.train_rows if on_train else curve.test_rows for curve, _ in having]
            table[name] = np.average(values, axis=0, weights=counts)
    rows = {
        name: sum(getattr(curve, name) for curve, _ in parts)
        for name in ("train_rows", "test_rows")
    }
    return pd.DataFrame(table).assign(**rows)
