"""A ``Blend`` as a model: its values are the sum of its members' weights."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from quantbag import forecast as fc
from quantbag.errors import StorageError, StudyError
from quantbag.forecast.models.blend import Part
from quantbag.market import MarketData, Prices
from quantbag.portfolio import Positions, always_long_weights
from quantbag.portfolio.frames import aligned
from quantbag.settings import unknown
from quantbag.storage import user_path
from quantbag.study.backtest import Backtest
from quantbag.study.spec import Spec

if TYPE_CHECKING:
    from quantbag.study.result.result import Result

_OF_A_COMPARATOR = ("weighting", "tranches", "rebalance_every", "volatility_", "max_")
"""How the names begin of the position settings that a comparator shares with its model."""


class Member(NamedTuple):
    weights: pd.DataFrame
    comparator: pd.DataFrame
    """Both time x ticker, with NaN for hold."""
    horizon: int


class Elsewhere(NamedTuple):
    """A model of another study."""

    result: "Result"
    model: str

    @property
    def settings(self) -> dict[str, Any]:
        """Its study's, with its own entry as the only one of ``models``."""
        study = self.result.provenance["study"]
        own = next(each for each in study["models"] if each["name"] == self.model)
        return {**study, "models": own, "positions": own.get("positions") or study["positions"]}

    @property
    def leak(self) -> str | None:
        raised = self.result.challenges
        doubts = raised["doubt"][
            (raised["challenge"] == "likely leak") & (raised["model"] == self.model)
        ]
        return next(iter(doubts), None)

    def panel(self, table: str, column: str, prices: Prices) -> pd.DataFrame:
        rows = self.result.table(table)
        wide = rows[rows["model"] == self.model].pivot(
            index="time", columns="ticker", values=column
        )
        return aligned(
            prices, wide.loc[prices.index[0] : prices.index[-1]], f"{table} of {self.result.name}"
        )

    def member(self, spec: Spec, prices: Prices) -> Member:
        """A saved result has no comparator's weights, so they are made again from its forecasts and
        its sizing.
        """
        settings = self.settings
        name = f"{self.model!r} of {self.result.name}"
        _refuse_orders(name, settings["positions"])
        target = settings["target"]
        if isinstance(target, dict) and target.get("predict") == "gain":
            raise StudyError(
                f"A blend adds up weights, so the barriers at which {name} exits would be lost. "
                "Leave it out."
            )
        kind = settings["models"]["kind"]
        if isinstance(kind, dict) and "blend" in kind:
            raise StudyError(f"{name} is a blend itself. List its members in this one.")
        if settings.get("volatility_model") or settings["target"] == "volatility":
            raise StudyError(
                f"{name} is sized by forecasts of volatility, from which its comparator cannot be "
                "made again. Make it a model of this study, and blend it by name."
            )
        sizing = {
            key: each
            for key, each in settings["positions"].items()
            if key.startswith(_OF_A_COMPARATOR)
        }
        positions = Positions(**sizing).in_study(settings["horizon"], relative=False)
        horizon = settings["horizon"]
        forecast = self.panel("predictions", "forecast", prices)
        comparator = always_long_weights(prices, forecast, positions, spec.costs, horizon=horizon)
        return Member(self.panel("weights", "weight", prices), comparator, horizon)


def _refuse_orders(name: str, positions: Mapping[str, Any]) -> None:
    given = [key for key in ("exits", "limit_bps") if positions.get(key) is not None]
    if given:
        raise StudyError(
            f"A blend adds up weights, so the {given[0]} of {name} would be lost. Give {given[0]} "
            "in the blend's own positions, and not in its members'."
        )


def _members(spec: Spec, blend: fc.Model) -> list[fc.Model | Elsewhere]:
    return [_find(spec, blend, part) for part in blend.kind.parts]


def _find(spec: Spec, blend: fc.Model, part: Part) -> fc.Model | Elsewhere:
    """A name is a model of this study if it can be, and otherwise a folder."""
    from quantbag.study.result.result import open_result

    source = part.source
    models = {model.name: model for model in spec.models if not model.blends}
    if isinstance(source, str) and source in models and part.model is None:
        return models[source]
    try:
        result = (
            open_result(blend.kind.folder / user_path(source))
            if isinstance(source, str | os.PathLike)
            else source
        )
    except StorageError as error:
        raise StudyError(
            f"Model {blend.name!r} blends {os.fspath(source)!r}, which is none of the models "
            f"{list(models)}. {error}"
        ) from None
    if part.model is None and len(result.models) > 1:
        raise StudyError(
            f"Model {blend.name!r} blends {result.name}, which has the models {result.models}. "
            "Name one, as the second of a pair."
        )
    if part.model not in (None, *result.models):
        raise StudyError(
            f"In the blend {blend.name!r}: {unknown('model', part.model, result.models)}"
        )
    return Elsewhere(result, part.model or result.models[0])


def first_rows(spec: Spec, prices: Prices) -> dict[str, int]:
    """For each blend that takes other studies' results, the row by which they have all begun."""
    rows: dict[str, int] = {}
    for blend in (model for model in spec.models if model.blends):
        for found in _members(spec, blend):
            if isinstance(found, Elsewhere):
                first, last = found.result.table("equity")["time"].agg(["min", "max"])
                if (first.tz is None) != (prices.index.tz is None) or not first <= prices.index[
                    -1
                ] <= last:
                    raise StudyError(
                        f"Model {blend.name!r} blends {found.result.name}, which trades from "
                        f"{prices.stamp(first)} to {prices.stamp(last)}, and these prices end on "
                        f"{prices.stamp(prices.index[-1])}. Set end within those dates, or run "
                        "that study on the same prices first."
                    )
                rows[blend.name] = max(
                    rows.get(blend.name, 0), int(prices.index.searchsorted(first))
                )
    return rows


def blended(
    spec: Spec,
    blend: fc.Model,
    market: MarketData,
    predictions: Mapping[str, fc.Prediction],
    start: int,
) -> fc.Prediction:
    """``predictions`` are the study's other models', from the row ``start`` on."""
    prices = market.traded
    members = []
    for found in _members(spec, blend):
        if isinstance(found, Elsewhere):
            members.append(found.member(spec, prices))
            continue
        name = found.name
        positions = spec.positions_of(found)
        _refuse_orders(repr(name), dict(positions))
        alone = Backtest(
            name,
            market,
            {name: predictions[name]},
            {name: positions},
            spec.costs,
            spec.cash,
            spec.fill,
        )
        members.append(
            Member(
                alone.books[name].weights,
                alone.comparators[name].weights,
                alone.trials[name].horizon,
            )
        )
    weights, comparators, horizons = zip(*members, strict=True)
    shares = [part.share for part in blend.kind.parts]
    netted = _added(weights, shares, prices, start).to_numpy()
    labels = fc.make_labels(prices, "return", max(horizons), spec.fill)
    comparator = _added(comparators, shares, prices, start)
    return fc.Prediction.of_values(
        prices, labels, netted, ~np.isnan(netted), scores=True, comparator=comparator
    )


def _added(
    books: tuple[pd.DataFrame, ...], shares: list[float], prices: Prices, start: int
) -> pd.DataFrame:
    """Wherever any member decides, and at the start, the sum of each member's newest weight;
    elsewhere NaN.
    """
    total = pd.DataFrame(0.0, prices.index, prices.close.columns)
    decided = np.zeros(prices.close.shape, bool)
    for book, share in zip(books, shares, strict=True):
        book = book.reindex(prices.index)
        total += share * book.ffill().fillna(0.0)
        decided |= book.notna().to_numpy()
    decided[:start] = False
    decided[start] = True
    return total.where(decided)


def identity(spec: Spec, blend: fc.Model, of_model: Callable[[fc.Model], str]) -> list[Any]:
    """What makes a blend the strategy that it is.

    Another study's model goes by name, as its result grows each day.
    """
    named = [
        [found.result.name, found.model] if isinstance(found, Elsewhere) else of_model(found)
        for found in _members(spec, blend)
    ]
    return ["blend", named, [part.share for part in blend.kind.parts]]


def inherited_leaks(spec: Spec, leaks: Mapping[str, str]) -> dict[str, str]:
    """A blend has the likely leak of any of its members.

    ``leaks`` says why, for this study's other models.
    """
    inherited = {}
    for blend in (model for model in spec.models if model.blends and model.name not in spec.vouch):
        for found in _members(spec, blend):
            why = found.leak if isinstance(found, Elsewhere) else leaks.get(found.name)
            if why:
                inherited[blend.name] = why
    return inherited
