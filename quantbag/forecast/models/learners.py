"""``Learner``: the estimator that a study's model stands for, its values to tune, and its seed."""

import difflib
import inspect
import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np

from quantbag.errors import StudyError
from quantbag.forecast import lazy
from quantbag.forecast.labels.label_kinds import LabelKind
from quantbag.forecast.labels.outcomes import RETURN
from quantbag.forecast.labels.sample_weights import Weight
from quantbag.forecast.models import abilities
from quantbag.forecast.models.description import Model
from quantbag.forecast.models.presets import LEAF_SIZES
from quantbag.forecast.models.shapes import (
    OF_A_SET_DEPTH,
    OF_A_SET_SIZE,
    SHARE,
    Shape,
    also_within_dates,
    left_open,
)
from quantbag.settings import plain, resolve, unknown, unquoted

MAX_MEMBERS = 100_000
MAX_CANDIDATES = 10_000
BY_VOLATILITY = Weight(kind="volatility")
_SIZED_BY_ROWS = {*LEAF_SIZES, "min_samples_split", "max_samples", "bootstrap", "block_length"}
"""Parameters whose meaning a smaller sample would change."""
_BY_FEATURE = re.compile(
    r"_(constraints?|cst|by_feature)$|categorical_features?$|feature_(contri|types|weights)$"
)
"""Parameters whose one value is a list, with an entry for each feature."""


@dataclass(frozen=True)
class Learner:
    """Everything that decides a fit, but for its rows and date."""

    estimator: Any
    candidates: tuple[dict[str, Any], ...]
    """The combinations of parameters to tune in each training window; one, empty, for none."""
    auto_size: bool
    """Whether the number of members is chosen too, up to the estimator's own."""
    curve_size: int | None
    """The members of a fit for the curves; None where the estimator has no such parameter."""
    probabilities: bool
    fits_outcome: bool
    """It learns from the real-valued outcome even though it forecasts a direction."""
    seed: tuple[int, ...]
    weights: tuple[Weight, ...] = ()
    """The built-in sample weights. A user's own come with the rows."""
    exact: bool = False
    """The user has asked for no bins, however many rows there are."""
    capped: bool = False
    """Its trees are bagged and of the default size, so on a very large set each draws
    fewer rows.
    """
    shapes: tuple[Shape, ...] = ()
    """Those that the pilots choose among, with the strength of shrinkage; none if that is set."""
    start: str = "mean"
    """Its row of ``STARTS``."""
    threads: int = 1
    """How many one fit may use. It is set just before the fit, and changes no result."""

    @property
    def chooses_depth(self) -> bool:
        """Whether it is one of the default trees, with its size left to the pilots."""
        return _chooses_depth(self.estimator)

    @property
    def keeps_the_mean(self) -> bool:
        """Whether its weights must not move its forecasts' level off the plain training mean.

        That mean is what a forecast is tested against, and what its comparator trades. Weights that
        only serve to measure effects better must not win those tests by themselves.
        """
        is_by_volatility = self.weights == (BY_VOLATILITY,)
        return is_by_volatility and self.chooses_depth and not self.probabilities

    @property
    def has_one_size(self) -> bool:
        """Whether a fit for the curves is the very fit that forecasts."""
        tuned = self.auto_size or "n_estimators" in self.candidates[0]
        own_size = getattr(self.estimator, "n_estimators", None)
        return not tuned and self.curve_size in (None, own_size)

    def seed_for(self, time: int) -> int:
        return int(np.random.SeedSequence([*self.seed, time % 2**64]).generate_state(1)[0])


def make_learner(
    model: Model,
    *,
    label: LabelKind,
    n_estimators: int | str | list[int],
    curve_estimators: int,
    horizon: int,
    seed: int,
    weights: Sequence[Weight] = (),
    pooled: bool = False,
) -> Learner:
    """Set up a model's estimator.

    ``n_estimators`` and ``curve_estimators`` are the study's. A slow preset or an instance keeps
    its own size.
    """
    preset = model.preset
    probabilities = label.units.is_chance
    with _naming_faults(model):
        estimator = _blank(model, probabilities)
        has_size = "n_estimators" in estimator.get_params(deep=False)
        keeps_size = _keeps_its_size(model, estimator)
        params = {
            key: _value(key, value, _takes_text(estimator, key))
            for key, value in model.params.items()
        }
        if preset and abilities.can_shrink(estimator):
            params = preset.tree_settings(params) | params
        if has_size and not keeps_size:
            params.setdefault("n_estimators", n_estimators)
        auto_size = has_size and plain(params.get("n_estimators")) == "auto"
        if auto_size:
            params["n_estimators"] = estimator.n_estimators if keeps_size else curve_estimators
        candidates = _configure(estimator, params, horizon)
        curve_size = None
        if has_size:
            largest = _largest_size(estimator, candidates)
            curve_size = largest if keeps_size else max(largest, curve_estimators)
        shapes = _shapes(model, estimator)
        start = _start(model, estimator, label)
    if _chooses_depth(estimator) and label.units is RETURN:
        weights = weights or [BY_VOLATILITY]
        if pooled and not label.relative:
            shapes = also_within_dates(shapes)
    return Learner(
        estimator,
        candidates,
        auto_size,
        curve_size,
        probabilities,
        fits_outcome=bool(preset and preset.fits_outcome),
        seed=_seeds(model, estimator, seed),
        weights=tuple(weight for weight in weights if weight.kind),
        exact=any(bins is None for bins in np.ravel(params.get("max_bins", ()))),
        capped=_may_be_capped(model, estimator),
        shapes=shapes,
        start=start,
    )


@contextmanager
def _naming_faults(model: Model) -> Iterator[None]:
    """Turn any error in setting up a model into a ``StudyError`` that names the model."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise StudyError(f"Model {model.name!r}: {error}") from error
    except Exception as error:
        raise StudyError(
            f"Model {model.name!r} cannot be set up: {type(error).__name__}: {error}. As in "
            "scikit-learn, its __init__ must store each argument unchanged under the same name, "
            "and its get_params must return them."
        ) from error


def _blank(model: Model, probabilities: bool) -> Any:
    """A new estimator, before the model's parameters are set."""
    if model.preset:
        make = model.preset.classifier if probabilities else model.preset.regressor
        if make is None:
            needed = "return" if probabilities else "direction"
            raise ValueError(f"it needs target = {needed!r}, or the like.")
        return make()
    estimator = model.kind() if isinstance(model.kind, type) else lazy.clone(model.kind)
    if lazy.is_classifier(estimator) and not probabilities:
        raise ValueError(
            "a classifier needs target = 'direction', or another that is a probability."
        )
    return estimator


def _keeps_its_size(model: Model, estimator: Any) -> bool:
    """Whether the model has its own number of members. XGBoost's can be unset in an instance."""
    if model.preset:
        return model.preset.own_size
    return not isinstance(model.kind, type) and getattr(estimator, "n_estimators", 1) is not None


def _largest_size(estimator: Any, candidates: Sequence[Mapping[str, Any]]) -> int:
    sizes = [candidate.get("n_estimators", estimator.n_estimators) for candidate in candidates]
    if not all(isinstance(size, Integral) and 1 <= int(size) <= MAX_MEMBERS for size in sizes):
        raise ValueError(f"n_estimators = {sizes} must be 'auto' or from 1 to {MAX_MEMBERS:,}.")
    return int(max(sizes))


def _seeds(model: Model, estimator: Any, study_seed: int) -> tuple[int, ...]:
    """The study's seed, one for the kind of estimator, and any that the user gave it."""
    kind = model.kind if model.preset else type(estimator).__name__
    seeds = [study_seed, zlib.crc32(kind.encode())]
    for key, value in estimator.get_params().items():
        if key.endswith("random_state") and isinstance(value, Integral):
            seeds.append(int(value) % 2**64)
    return tuple(seeds)


def _chooses_depth(estimator: Any) -> bool:
    return abilities.can_shrink(estimator) and estimator.max_depth == "auto"


def _shapes(model: Model, estimator: Any) -> tuple[Shape, ...]:
    """The shapes of tree that are left open by what the user has set."""
    is_automatic = abilities.can_shrink(estimator) and estimator.shrinkage == "auto"
    if is_automatic and model.preset and _chooses_depth(estimator):
        return left_open(model.preset.shapes, model.params)
    if is_automatic:
        return OF_A_SET_DEPTH if getattr(estimator, SHARE, None) == "auto" else OF_A_SET_SIZE
    return ()


def _start(model: Model, estimator: Any, label: LabelKind) -> str:
    """The name of the simple model that the estimator starts from."""
    start = model.start_from or (label.start if _chooses_depth(estimator) else "mean")
    if start != "mean" and (label.units.is_chance or abilities.ranks(estimator)):
        raise ValueError(
            f"start_from = {start!r} leaves a remainder that is no class or rank. Remove it."
        )
    if start == "har" and label.start != "har":
        raise ValueError('start_from = "har" needs target = "volatility". Use "ridge".')
    return start


def _may_be_capped(model: Model, estimator: Any) -> bool:
    """Whether it is a preset of bagged trees whose sizes the user has left alone."""
    if not (model.preset and model.preset.shrunk) or _SIZED_BY_ROWS & set(model.params):
        return False
    return getattr(estimator, "bootstrap", False) and getattr(estimator, "max_samples", 1) is None


def _takes_text(estimator: Any, key: str) -> bool:
    """Whether digits may be meant as text: in a user's own class, where the default is text."""
    if abilities.library_of(estimator) in ("quantbag", "sklearn", "lightgbm", "xgboost"):
        return False
    return isinstance(estimator.get_params().get(key), str)


def _value(key: str, value: Any, takes_text: bool) -> Any:
    """Read a parameter as a study file writes it: "none" for None, and a member by import path."""
    if isinstance(value, list):
        return [_value(key, item, takes_text) for item in value]
    if isinstance(value, str) and plain(value) == "none":
        return None
    if key == "shrinkage" and plain(value) == "auto":
        return "auto"
    if key.rpartition("__")[2] != "estimator" or value is None:
        return value if takes_text else unquoted(value)
    member = resolve(value)
    return member() if isinstance(member, type) else lazy.clone(member)


def _configure(
    estimator: Any, params: Mapping[str, Any], horizon: int
) -> tuple[dict[str, Any], ...]:
    """Set the fixed parameters, and return the combinations of the listed ones."""
    grid = {}
    for key, value in sorted(params.items()):
        if key not in estimator.get_params() and not _is_free_keyword(estimator, key):
            raise ValueError(unknown("parameter", key, estimator.get_params()))
        values = _values_to_try(key, value, estimator.get_params().get(key))
        estimator.set_params(**{key: values[0]})
        if len(values) > 1:
            grid[key] = values
    count = math.prod(map(len, grid.values()))
    if count > MAX_CANDIDATES:
        raise ValueError(
            f"the values of {', '.join(grid)} make {count:,} combinations to try at each refit, "
            f"and the limit is {MAX_CANDIDATES:,}. List fewer."
        )
    # These are the study's to set, and so make no new trial: it has the threads, and knows how its
    # labels overlap.
    managed = {"n_jobs": None, "label_span": horizon}
    for key in estimator.get_params():
        name = key.rpartition("__")[2]
        if name in managed:
            estimator.set_params(**{key: managed[name]})
    return tuple(dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def _values_to_try(key: str, value: Any, default: Any) -> list[Any]:
    """Read a list as values to tune, unless the parameter's one value is itself a list."""
    if isinstance(value, range) and value[MAX_CANDIDATES:]:
        raise ValueError(
            f"{key} = {value} has over {MAX_CANDIDATES:,} values to try at each refit. List fewer."
        )
    if isinstance(value, list) and _BY_FEATURE.search(key):
        # XGBoost refuses a list for this one.
        return [tuple(value) if key.endswith("monotone_constraints") else value]
    values = list(value) if isinstance(value, list | range | np.ndarray) else [value]
    if not values:
        raise ValueError(f"{key} = [] leaves nothing to choose from. List some values.")
    if isinstance(default, tuple) and np.isscalar(values[0]):
        return [tuple(values)]
    if key == "shrinkage" and len(values) > 1 and "auto" in values:
        raise ValueError(
            'shrinkage = "auto" already tries every strength. Give it alone, or list only numbers.'
        )
    return values


def _is_free_keyword(estimator: Any, key: str) -> bool:
    """Whether the estimator passes on a keyword that it does not list, as LightGBM and XGBoost do.

    One that is nearly a listed parameter is taken for a typing mistake.
    """
    owner, _, leaf = key.rpartition("__")
    estimator = estimator.get_params().get(owner) if owner else estimator
    if not hasattr(estimator, "get_params"):
        return False
    takes_any = inspect.getfullargspec(type(estimator).__init__).varkw is not None
    return takes_any and not difflib.get_close_matches(leaf, estimator.get_params(), cutoff=0.9)
