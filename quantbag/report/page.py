"""``Page``: all that the sections of one report are made from. It needs no prices or models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from quantbag import clock
from quantbag.evidence.looks import FIRST_SHARE
from quantbag.live.index import overdue_from
from quantbag.report import embedding, model_plots, pnl_plots
from quantbag.report.palette import BEST_FEW, is_crowded
from quantbag.report.record import Record
from quantbag.report.shapes import Plot
from quantbag.study import Result, views

Value = TypeVar("Value")

MOST_MODELS = 30
"""With charts and holdings of their own."""
SHARED_POINTS = 12_000
"""The models that are not the best share this many points, for each line of their own charts."""


@dataclass(frozen=True, eq=False)
class Page:
    result: Result
    record: Record | None = None
    explanations: pd.DataFrame = field(default_factory=pd.DataFrame)
    files: Mapping[str, str] = field(default_factory=dict)
    """The place of each table that is saved beside the page and has rows, by its name."""
    index: str | None = None
    """The address of its workspace's list of studies."""
    written_at: pd.Timestamp = field(default_factory=lambda: clock.now())
    numbers: embedding.Numbers = field(default_factory=embedding.Numbers)
    _views: dict[Callable[..., Any], Any] = field(default_factory=dict, init=False)

    def once(self, view: Callable[[Result], Value]) -> Value:
        """Work out a view of the result once, however many sections and models ask for it."""
        if view not in self._views:
            self._views[view] = view(self.result)
        return cast(Value, self._views[view])

    def shared(self, make: Callable[["Page"], Value]) -> Value:
        """As ``once``, for what is made from the whole page."""
        if make not in self._views:
            self._views[make] = make(self)
        return cast(Value, self._views[make])

    @property
    def best(self) -> str:
        return self.result.evidence.best

    @cached_property
    def models(self) -> list[str]:
        """The models that the page has in detail. Shared charts and tables have every model."""
        detailed = views.ranking(self.result)[:MOST_MODELS]
        if is_crowded(self.result):
            return detailed
        return [model for model in self.result.models if model in detailed]

    def points_for(self, model: str) -> int:
        """Count the points that a line may have in a chart of this model alone."""
        if model == self.best:
            return embedding.MOST_OF_A_LINE
        return SHARED_POINTS // (len(self.models) - 1)

    @property
    def pinned(self) -> list[str]:
        """The models whose lines are shown at first, where all would be too many."""
        return views.ranking(self.result)[:BEST_FEW] if is_crowded(self.result) else []

    @cached_property
    def tickers(self) -> list[str]:
        """The tickers that could be held."""
        return views.holdable_tickers(self.result)

    @property
    def currency(self) -> str | None:
        """The account's, where the study names one."""
        currency: str | None = self.result.provenance["study"].get("currency")
        return currency

    @cached_property
    def quantity_word(self) -> str:
        """What positions are counted in."""
        kinds = self.result.table("instruments").set_index("ticker")["kind"]
        is_future = kinds.reindex(self.tickers) == "future"
        if is_future.all():
            return "Contracts"
        return "Shares or contracts" if is_future.any() else "Shares"

    @cached_property
    def _summary(self) -> dict[str, dict[str, float]]:
        rows: dict[str, dict[str, float]] = self.result.summary.to_dict("index")
        return rows

    def figure(self, model: str, name: str) -> float:
        """Return a figure of the summary; NaN if the study, or an older release, gave none."""
        return float(self._summary[model].get(name, np.nan))

    def is_skilled(self, model: str, test: str) -> bool:
        """Whether a test of the forecasts, named by its p-value, passes as the diagnosis asks."""
        n_tests = sum(self.figure(model, name) >= 0 for name in ("rank_ic_p", "clark_west_p"))
        return self.figure(model, test) * n_tests <= FIRST_SHARE

    @property
    def holds_verdict(self) -> bool:
        """Whether the verdict is that of the day on which a forward record began."""
        return bool(self.record and self.record.facts.get("holds_verdict", True))

    @property
    def counted_at(self) -> pd.Timestamp | None:
        """When the trials behind the verdict were counted."""
        if self.record and self.holds_verdict:
            return self.record.began_at
        return self.result.counted_at

    @property
    def stale_from(self) -> pd.Timestamp:
        """When a newer bar than the page's last will be long overdue."""
        data = self.result.provenance["data"]
        return overdue_from(data["first"], data["last"], data["bars"])

    @cached_property
    def plots(self) -> dict[str, Plot]:
        """The plots that are saved as pictures too, by the names of their files."""
        result = self.result
        return {
            "equity": pnl_plots.equity(result),
            "mse_vs_estimators": model_plots.error_by_size(result),
            "train_mse": model_plots.error_by_size(result, "train"),
            "error_vs_estimators": model_plots.error_by_size(result, "test", "error"),
            "train_error": model_plots.error_by_size(result, "train", "error"),
            "cumulative_error": model_plots.error_saved(result),
            "drawdown": pnl_plots.drawdown(result),
            "rolling_sharpe": pnl_plots.rolling_sharpe(result),
            "sharpe_vs_cost": pnl_plots.sharpe_by_cost(result),
            "stress": pnl_plots.stress(result),
            "shuffles": pnl_plots.shuffles(result),
        }
