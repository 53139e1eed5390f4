"""Does a model know anything but the prices that it is handed?

A function's code cannot say, but its values can. It is handed the same prices under other dates and
other names, and other prices under the same ones.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from quantbag.errors import StudyError
from quantbag.forecast import Model, label_kind
from quantbag.forecast.models.unfitted import Formula
from quantbag.market import MarketData, Prices
from quantbag.market.columns import Columns, own_copy
from quantbag.market.lookahead import Frames
from quantbag.market.own_function import called
from quantbag.market.prices import FIELDS
from quantbag.market.untraded import with_untraded_apart, with_untraded_changed
from quantbag.settings import short_name
from quantbag.study import blending
from quantbag.study.spec import Spec
from quantbag.timing import Floats
from quantbag.workspace.fingerprint.contents import contents_of

SAME_CALENDAR = pd.Timedelta(days=28 * 365 + 7)
"""After 28 years, dates fall on the same days of the week."""
MOSTLY = 0.95
"""Values are the same if this share of them are. Ties, and summer time, may move a few."""
UNRELATED = 0.2
"""Values follow other prices if their changes then correlate with the real ones by less."""


@dataclass(frozen=True, eq=False)
class Purity:
    """What a user's function of the prices depends on. Each answer costs a call or two of it."""

    function: Callable[..., Any]
    market: MarketData

    @cached_property
    def reads_only_prices(self) -> bool:
        """Whether its values follow from the prices alone, so that it cannot leak."""
        if not _same(self._values(self._changed(_later)), self._real):
            return False
        return _unrelated(self._values(self._changed(_other_moves)), self._real)

    @cached_property
    def treats_tickers_alike(self) -> bool:
        """Whether a ticker's values go with its prices, and not with its name or place."""
        if self._real is None:
            return False
        rotated = self._values(self._prices.map(_rotated))
        return _same(rotated, np.roll(self._real, 1, axis=-1))

    @property
    def columns(self) -> list[str]:
        """The names of the frames that it gives."""
        return list(self._frames(self._prices))

    @cached_property
    def table_columns(self) -> list[str]:
        """The columns of the study's tables that it reads."""
        tables = self.market.loaded.tables
        names = []

        def read(name: str) -> pd.DataFrame:
            names.append(name)
            return tables[name]

        if tables:
            noted = Columns({name: partial(read, name) for name in tables})
            loaded = replace(self.market.loaded, tables=noted).without_hindsight()
            self._frames(with_untraded_apart(loaded, self.market.traded.tickers))
        return list(dict.fromkeys(names))

    @cached_property
    def _prices(self) -> Prices:
        """What it is handed, less the outside tables. If it needs those, it fails."""
        loaded = replace(self.market.loaded, tables={}).without_hindsight()
        return with_untraded_apart(loaded, self.market.traded.tickers)

    @cached_property
    def _real(self) -> Floats | None:
        return self._values(self._prices)

    def _changed(self, change: Callable[[Prices], Prices]) -> Prices:
        return with_untraded_changed(change(self._prices), change)

    def _values(self, prices: Prices) -> Floats | None:
        """Column x time x ticker; None if it fails on these prices."""
        frames = self._frames(prices).values()
        if not frames:
            return None
        return np.array([frame.reindex(columns=prices.tickers) for frame in frames], float)

    def _frames(self, prices: Prices) -> Frames:
        name = short_name(self.function)
        try:
            return called("function", self.function, name, prices.map(own_copy))
        except StudyError:
            return {}


def _later(prices: Prices) -> Prices:
    return prices.map(lambda frame: frame.set_axis(frame.index + SAME_CALENDAR))


def _rotated(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[:, np.roll(np.arange(frame.shape[1]), 1)].set_axis(frame.columns, axis=1)


def _other_moves(prices: Prices) -> Prices:
    """Give each bar the return of a bar that lies a third of the sample away."""
    moves = np.nan_to_num(np.log(prices.close).ffill().diff().to_numpy())
    scale = np.exp((np.roll(moves, len(moves) // 3, axis=0) - moves).cumsum(axis=0))
    frames: dict[str, Any] = {
        name: getattr(prices, name) * scale for name in FIELDS if name != "volume"
    }
    return replace(prices, **frames)


def _same(values: Floats | None, others: Floats | None) -> bool:
    if values is None or others is None or values.shape != others.shape:
        return False
    speaks = (np.nan_to_num(values) != 0) | (np.nan_to_num(others) != 0)
    agrees = np.isclose(values[speaks], others[speaks], rtol=1e-6, atol=1e-12)
    return bool(agrees.sum() >= MOSTLY * len(agrees))


def _unrelated(values: Floats | None, others: Floats | None) -> bool:
    if values is None or others is None or values.shape != others.shape:
        return False
    ours, theirs = (np.sign(np.diff(np.nan_to_num(each), axis=1)) for each in (values, others))
    total = partial(np.sum, axis=(1, 2))
    scale = np.sqrt(total(abs(ours)) * total(abs(theirs)))
    # The end of a warm-up comes on the same bar whatever the prices.
    return bool((total(ours * theirs) <= UNRELATED * scale + values.shape[2]).all())


class Inputs:
    """What each of a study's models could know, beyond the prices."""

    def __init__(self, spec: Spec, market: MarketData) -> None:
        self._spec = spec
        self._market = market
        self._purities: dict[int, Purity] = {}

    def of(self, function: Callable[..., Any]) -> Purity:
        return self._purities.setdefault(id(function), Purity(function, self._market))

    def reads_outside(self, model: Model) -> bool:
        """Whether its forecasts may rest on anything but past prices."""
        if model.combines or model.blends:
            has_saved = model.blends and blending.other_studies(self._spec, model)
            return bool(has_saved) or any(map(self.reads_outside, self._members(model)))
        if model.traits.is_data:
            return True
        if model.is_fitted:
            code = contents_of([model.kind, model.params])
            has_table = any(feature.table for feature in self._spec.features_of(model))
            if has_table or code.opaque or code.modules or label_kind(self._spec.target).is_users:
                return True
        return not all(self.of(function).reads_only_prices for function in self._functions(model))

    def table_columns(self, model: Model) -> list[str]:
        """List the columns of tables that a model's own functions read."""
        purities = map(self.of, self._functions(model))
        return [name for purity in purities for name in purity.table_columns]

    def knows_tickers(self, model: Model) -> bool:
        """Whether it may favour a ticker for a reason that carries no date."""
        grouping = self._market.outside.grouping
        if grouping and not grouping.dated:
            return True
        if model.combines or model.blends:
            return any(map(self.knows_tickers, self._members(model)))
        if self._has_standing_table and self.reads_outside(model):
            return True
        return any(
            purity.reads_only_prices and not purity.treats_tickers_alike
            for purity in map(self.of, self._functions(model))
        )

    @cached_property
    def _has_standing_table(self) -> bool:
        """Whether a table tells tickers apart and never changes, as today's figures would."""
        for frame in self._market.traded.tables.values():
            highest = frame.select_dtypes("number").max().dropna()
            if highest.nunique() > 1 and (frame[highest.index].min() == highest).all():
                return True
        return False

    def _members(self, model: Model) -> list[Model]:
        if model.combines:
            return self._spec.members_of(model)
        names = [part.source for part in model.kind.parts if isinstance(part.source, str)]
        return [member for member in self._spec.models if member.name in names]

    def _functions(self, model: Model) -> list[Callable[..., Any]]:
        """List the user's functions of the prices that a model reads."""
        if model.is_fitted:
            features = self._spec.features_of(model)
            return [feature.function for feature in features if feature.function]
        formula = model.unfitted
        is_users = not model.traits.is_built_in
        return [formula.function] if is_users and isinstance(formula, Formula) else []
