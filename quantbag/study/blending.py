"""A ``Blend`` as a model: its values are the sum of its members' weights."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from quantbag import forecast as fc
from quantbag.errors import StorageError, StudyError
from quantbag.forecast.models.baselines import BASELINES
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


class SavedMember(NamedTuple):
    """A member of a blend that is a model of another study."""

    result: "Result"
    model: str

    @property
    def settings(self) -> dict[str, Any]:
        """Its study's settings, with its own entry as ``models`` and its own ``positions``."""
        study = self.result.provenance["study"]
        entry = next(model for model in study["models"] if model["name"] == self.model)
        return {**study, "models": entry, "positions": entry.get("positions") or study["positions"]}

    @property
    def leak(self) -> str | None:
        """Why its own study took it for a likely leak, if it did."""
        raised = self.result.challenges
        is_leak = (raised["challenge"] == "likely leak") & (raised["model"] == self.model)
        return next(iter(raised["doubt"][is_leak]), None)

    def panel(self, table: str, column: str, prices: Prices) -> pd.DataFrame:
        """A column of one of its result's tables, as time x ticker on ``prices``."""
        rows = self.result.table(table)
        rows = rows[rows["model"] == self.model]
        wide = rows.pivot(index="time", columns="ticker", values=column)
        wide = wide.loc[prices.index[0] : prices.index[-1]]
        return aligned(prices, wide, f"{table} of {self.result.name}")

    def books(self, spec: Spec, prices: Prices) -> Member:
        """Its weights, and its comparator's, which are not saved and so are made again."""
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
            key: value
            for key, value in settings["positions"].items()
            if key.startswith(_OF_A_COMPARATOR)
        }
        horizon = settings["horizon"]
        baseline = self._baseline(prices)
        if baseline is not None:
            sizing |= {key: settings["positions"].get(key) for key in ("rule", "full_sharpe")}
        positions = Positions(**sizing).in_study(horizon, relative=False)
        forecast = self.panel("predictions", "forecast", prices)
        if isinstance(kind, dict) or kind in BASELINES:
            # A formula's gaps may be its signal, so the comparator holds all its study's tickers.
            traded = prices.close.columns.isin(self.result.provenance["data"]["tickers"])
            forecast = prices.close.loc[forecast.index[0] :, traded] * 0
        benchmark = settings["benchmark"]
        comparator = always_long_weights(
            prices,
            forecast,
            positions,
            spec.costs,
            horizon=horizon,
            baseline=baseline,
            benchmark={benchmark: 1.0} if isinstance(benchmark, str) else benchmark,
        )
        return Member(self.panel("weights", "weight", prices), comparator, horizon)

    def _baseline(self, prices: Prices) -> pd.DataFrame | None:
        """Its training mean as an expected return, if its comparator may be sized by that."""
        settings = self.settings
        target = settings["target"]
        if settings["positions"]["rule"] not in ("default", "sized"):
            return None
        if target not in ("return", "direction"):
            return None
        means = self.panel("predictions", "baseline", prices).reindex(prices.index).ffill()
        if means.isna().all(axis=None):
            return None
        labels = fc.make_labels(prices, target, settings["horizon"], settings["fill"])
        return pd.DataFrame(labels.expected_return(means.to_numpy()), means.index, means.columns)


def _refuse_orders(name: str, positions: Mapping[str, Any]) -> None:
    """Refuse a member whose exits or limit entries a sum of weights would lose."""
    for key in ("exits", "limit_bps"):
        if positions.get(key) is not None:
            raise StudyError(
                f"A blend adds up weights, so the {key} of {name} would be lost. Give {key} in the "
                "blend's own positions, and not in its members'."
            )


def other_studies(spec: Spec, blend: fc.Model) -> list[SavedMember]:
    """List the members of a blend that are other studies' results."""
    return [member for member in _members(spec, blend) if isinstance(member, SavedMember)]


def _members(spec: Spec, blend: fc.Model) -> list[fc.Model | SavedMember]:
    return [_find(spec, blend, part) for part in blend.kind.parts]


def _find(spec: Spec, blend: fc.Model, part: Part) -> fc.Model | SavedMember:
    """Look up a member. A name is a model of this study if it can be, and otherwise a folder."""
    from quantbag.study.result.result import open_result

    source = part.source
    models = {model.name: model for model in spec.models if not model.blends}
    if isinstance(source, str) and source in models and part.model is None:
        return models[source]
    result = source
    try:
        if isinstance(source, str | os.PathLike):
            result = open_result(blend.kind.folder / user_path(source))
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
    return SavedMember(result, part.model or result.models[0])


def first_rows(spec: Spec, prices: Prices) -> dict[str, int]:
    """For each blend that takes other studies' results, the row by which they have all begun."""
    rows: dict[str, int] = {}
    for blend in (model for model in spec.models if model.blends):
        for member in _members(spec, blend):
            if isinstance(member, SavedMember):
                first_row = _first_row(blend, member.result, prices)
                rows[blend.name] = max(rows.get(blend.name, 0), first_row)
    return rows


def _first_row(blend: fc.Model, result: "Result", prices: Prices) -> int:
    """The row at which ``result`` starts to trade. It must reach the last bar."""
    first, last = result.table("equity")["time"].agg(["min", "max"])
    same_clock = (first.tz is None) == (prices.index.tz is None)
    if not (same_clock and first <= prices.index[-1] <= last):
        raise StudyError(
            f"Model {blend.name!r} blends {result.name}, which trades from {prices.stamp(first)} "
            f"to {prices.stamp(last)}, and these prices end on {prices.stamp(prices.index[-1])}. "
            "Set end within those dates, or run that study on the same prices first."
        )
    return int(prices.index.searchsorted(first))


def _traded_alone(
    spec: Spec, model: fc.Model, market: MarketData, prediction: fc.Prediction
) -> Member:
    """The weights of a member that is a model of this study."""
    name = model.name
    positions = spec.positions_of(model)
    _refuse_orders(repr(name), dict(positions))
    alone = Backtest(
        name, market, {name: prediction}, {name: positions}, spec.costs, spec.cash, spec.fill
    )
    return Member(
        alone.books[name].weights, alone.comparators[name].weights, alone.trials[name].horizon
    )


def blended(
    spec: Spec,
    blend: fc.Model,
    market: MarketData,
    predictions: Mapping[str, fc.Prediction],
    start: int,
) -> fc.Prediction:
    """Add up the members' weights, and their comparators', from the row ``start`` on.

    ``predictions`` are those of the study's other models.
    """
    prices = market.traded
    members = []
    for member in _members(spec, blend):
        if isinstance(member, SavedMember):
            members.append(member.books(spec, prices))
        else:
            members.append(_traded_alone(spec, member, market, predictions[member.name]))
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
    """Sum the members' newest weights, at the start and wherever any decides. SavedMember NaN."""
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
        [member.result.name, member.model] if isinstance(member, SavedMember) else of_model(member)
        for member in _members(spec, blend)
    ]
    return ["blend", named, [part.share for part in blend.kind.parts]]


def inherited_leaks(spec: Spec, leaks: Mapping[str, str]) -> dict[str, str]:
    """A blend has the likely leak of any of its members.

    ``leaks`` says why, for this study's other models.
    """
    inherited = {}
    for blend in (model for model in spec.models if model.blends and model.name not in spec.vouch):
        for member in _members(spec, blend):
            why = member.leak if isinstance(member, SavedMember) else leaks.get(member.name)
            if why:
                inherited[blend.name] = why
    return inherited
