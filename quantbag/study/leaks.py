"""Which of a study's features and forecasts are likely leaks."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from quantbag import timing
from quantbag.errors import StudyError
from quantbag.evidence.leaks import Screen
from quantbag.forecast import Dataset, Feature, Labels, Model, Prediction, label_kind
from quantbag.market import Prices
from quantbag.settings import unknown
from quantbag.study.spec import Spec
from quantbag.timing import Floats
from quantbag.workspace.fingerprint.contents import contents_of

LABEL = "label"


class Leaks:
    """Screens each column while the run holds it, and keeps what it found by model.

    A built-in feature of a ticker's own past prices cannot leak, so it is not screened, however
    well it predicts.
    """

    def __init__(self, spec: Spec, prices: Prices) -> None:
        self._spec = spec
        self._prices = prices
        self._names = [model.name for model in spec.models]
        if label_kind(spec.target).is_users:
            self._names.append(LABEL)
        self._screened: dict[str, list[str]] = {}
        self._found: dict[str, dict[str, str]] = {}

    def screen_features(
        self, features: Sequence[Feature], data: Dataset, models: Sequence[str]
    ) -> dict[str, str]:
        """Screen the columns that these models are fitted on, and word each likely leak."""
        safe = {
            f"{_prefix(each)}{own.name}"
            for each in features
            if not each.ticker
            for own in each.columns
        }
        outside = [name for name in data.names if name not in safe]
        self._names += data.names
        found: dict[str, str] = {}
        for name in outside:
            values = np.full(self._prices.close.shape, np.nan, np.float32)
            values[data.row, data.column] = data.feature(name)
            found |= self._screen(name, f"the feature {name!r}", values, len(outside))
        for model in models:
            self._screened[model] = outside
            self._found[model] = found
        return found

    def by_model(self, predictions: dict[str, Prediction]) -> dict[str, str]:
        """For each model with a likely leak, a clause that names it."""
        spec = self._spec
        strangers = [name for name in spec.vouch if name not in self._names]
        if strangers:
            raise StudyError(
                "vouch: " + unknown("feature or model", strangers[0], dict.fromkeys(self._names))
            )
        for model in spec.models:
            if self._may_leak(model):
                values = predictions[model.name].panel().to_numpy()
                self._found[model.name] = self._screen(
                    model.name, f"the forecast of {model.name!r}", values, 1
                )
        fitted = [model.name for model in spec.models if model.is_fitted]
        if fitted and label_kind(spec.target).is_users:
            of_label = self._screen(
                LABEL,
                "the label, after its horizon,",
                _once_known(predictions[fitted[0]].labels),
                1,
            )
            self._found |= {name: self._found[name] | of_label for name in fitted}
        own = {name: found for name, found in self._found.items() if name not in spec.vouch}
        for model in spec.models:
            if model.combines and model.name not in spec.vouch:
                members = [own.get(member.name, {}) for member in spec.members_of(model)]
                own[model.name] = {
                    name: words for found in members for name, words in found.items()
                }
        return {model: _clause(found) for model, found in own.items() if found}

    def of_weights(self, model: str, weights: pd.DataFrame) -> str | None:
        """The same for the weights that a user's rule gave, since it too can read an
        outside table.
        """
        found = self._screen(
            model, f"the rule of {model!r}", weights.reindex_like(self._prices.close).to_numpy(), 1
        )
        return _clause(found) if found else None

    def _may_leak(self, model: Model) -> bool:
        """Whether its forecasts need screening: a leak can be split among columns, or be read by an
        estimator.
        """
        if not model.is_fitted:
            return bool(model.unfitted and not model.traits.is_built_in)
        outside = self._screened[model.name]
        if self._found[model.name] or set(outside) & set(self._spec.vouch):
            return False
        code = contents_of([model.kind, model.params])
        return bool(outside or code.opaque or code.modules)

    @cached_property
    def _returns(self) -> Screen:
        prices = self._prices
        fill = self._spec.fill
        return Screen(
            prices.close, prices.fill_prices(fill), timing.fill_lag(fill), self._spec.horizon
        )

    def _screen(self, name: str, what: str, values: Floats, among: int) -> dict[str, str]:
        if name in self._spec.vouch or (leak := self._returns.leak(values, among)) is None:
            return {}
        tickers = self._prices.tickers
        where = (
            " on average over tickers" * leak.averaged
            if leak.ticker is None
            else f" in {tickers[leak.ticker]}"
        )
        return {
            name: (
                f"{what} has a correlation of {leak.correlation:+.2f}{where} with the return of "
                f"the {leak.span}"
            )
        }


def _once_known(labels: Labels) -> Floats:
    """Each label on the bar of its end.

    One that is looked up in an outside table may read further than it says.
    """
    values = np.full(labels.end.shape, np.nan)
    row, column = np.nonzero(labels.end < timing.NEVER)
    values[labels.end[row, column], column] = labels.outcome[row, column]
    return values


def _prefix(feature: Feature) -> str:
    return f"group_{feature.group}_" if feature.group else "rank_" * feature.rank


def _clause(found: dict[str, str]) -> str:
    first, *others = found.values()
    likewise = f", and {len(others)} more are as strong" * bool(others)
    return (
        f"{first}{likewise}, which nothing real does: check when it was known, and if it is sound "
        f"set vouch = {list(found)[:10]}"
    )
