"""A learner: the estimator that a study's model stands for, with the values to tune and
the seed.
"""

import difflib
import inspect
import math
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ParameterGrid

from quantbag.errors import StudyError
from quantbag.forecast.labels.sample_weights import Weight
from quantbag.forecast.models.description import Model
from quantbag.forecast.models.presets import (
    LARGE_SHARE,
    LEAF_SIZES,
    SHARE,
    SMALL_SHARE,
    Preset,
)
from quantbag.settings import plain, resolve, unknown, unquoted

MAX_MEMBERS = 100_000
MAX_CANDIDATES = 10_000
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
    """The combinations of parameters to choose among in each training window; one empty one if
    nothing is tuned.
    """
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
    """Its trees are bagged and of the default size, so on a very large set each may draw fewer
    rows.
    """
    threads: int = 1
    """How many one fit may use. It is set just before the fit, and changes no result."""

    @property
    def auto_shrinkage(self) -> bool:
        """Whether the strength of shrinkage is left to ``strengths.with_strengths``."""
        return hasattr(self.estimator, "shrinkage_curve") and self.estimator.shrinkage == "auto"

    @property
    def leaves(self) -> tuple[dict[str, float], ...]:
        """The leaf sizes to choose among along with the strength, the smallest first; one empty one
        if it is set.
        """
        is_open = self.auto_shrinkage and getattr(self.estimator, SHARE, None) == "auto"
        return ({SHARE: SMALL_SHARE}, {SHARE: LARGE_SHARE}) if is_open else ({},)

    @property
    def has_one_size(self) -> bool:
        """Whether a fit for the curves is the very fit that forecasts."""
        tuned = self.auto_size or "n_estimators" in self.candidates[0]
        return not tuned and self.curve_size in (
            None,
            getattr(self.estimator, "n_estimators", None),
        )

    def seed_for(self, time: int) -> int:
        return int(np.random.SeedSequence([*self.seed, time % 2**64]).generate_state(1)[0])


def make_learner(
    model: Model,
    *,
    probabilities: bool,
    n_estimators: int | str,
    curve_estimators: int,
    horizon: int,
    seed: int,
    weights: Sequence[Weight] = (),
) -> Learner:
    """``n_estimators`` and ``curve_estimators`` are the study's.

    A slow preset or an instance keeps its own size.
    """
    preset = model.preset
    try:
        estimator = _blank(model, preset, probabilities)
        is_unset = (
            isinstance(model.kind, type) or getattr(estimator, "n_estimators", 1) is None
        )  # as XGBoost's can be
        own_size = preset.own_size if preset else not is_unset
        sized = "n_estimators" in estimator.get_params(deep=False)
        params = {
            key: _value(key, value, _takes_text(estimator, key))
            for key, value in model.params.items()
        }
        if preset and hasattr(estimator, "shrinkage_curve"):
            params = preset.tree_settings(params) | params
        if sized and not own_size:
            params.setdefault("n_estimators", n_estimators)
        auto_size = sized and plain(params.get("n_estimators")) == "auto"
        if auto_size:
            params["n_estimators"] = estimator.n_estimators if own_size else curve_estimators
        candidates = _configure(estimator, params, horizon)
    except (TypeError, ValueError) as error:
        raise StudyError(f"Model {model.name!r}: {error}") from error
    except Exception as error:
        raise StudyError(
            f"Model {model.name!r} cannot be set up: {type(error).__name__}: {error}. As in "
            "scikit-learn, its __init__ must store each argument unchanged under the same name, "
            "and its get_params must return them."
        ) from error
    sizes = [
        candidate.get("n_estimators", getattr(estimator, "n_estimators", 1))
        for candidate in candidates
    ]
    if sized and not all(
        isinstance(size, Integral) and 1 <= int(size) <= MAX_MEMBERS for size in sizes
    ):
        raise StudyError(
            f"Model {model.name!r}: n_estimators = {sizes} must be 'auto' or from 1 to "
            f"{MAX_MEMBERS:,}."
        )
    curve_size = max(*sizes, 1 if own_size else curve_estimators) if sized else None
    kind = model.kind if preset else type(estimator).__name__
    own_seeds = [
        value for key, value in estimator.get_params().items() if key.endswith("random_state")
    ]
    seeds = (
        seed,
        zlib.crc32(kind.encode()),
        *(int(own) % 2**64 for own in own_seeds if isinstance(own, Integral)),
    )
    fits_outcome = bool(preset and preset.fits_outcome)
    built_in = tuple(each for each in weights if each.kind)
    exact = any(each is None for each in np.ravel(params.get("max_bins", ())))
    bagged = (
        getattr(estimator, "bootstrap", False) and getattr(estimator, "max_samples", ...) is None
    )
    capped = bool(preset and preset.shrunk and bagged and not _SIZED_BY_ROWS & set(model.params))
    return Learner(
        estimator,
        candidates,
        auto_size,
        curve_size,
        probabilities,
        fits_outcome,
        seeds,
        built_in,
        exact,
        capped,
    )


def _blank(model: Model, preset: Preset | None, probabilities: bool) -> Any:
    if preset:
        make = preset.classifier if probabilities else preset.regressor
        if make is None:
            raise ValueError(
                f"it needs target = {'return' if probabilities else 'direction'!r}, or the like."
            )
        return make()
    estimator = model.kind() if isinstance(model.kind, type) else clone(model.kind)
    if is_classifier(estimator) and not probabilities:
        raise ValueError(
            "a classifier needs target = 'direction', or another that is a probability."
        )
    return estimator


def _takes_text(estimator: Any, key: str) -> bool:
    """Whether a text of digits may be meant as text: only in a user's own class, and where the
    default is text.
    """
    library = type(estimator).__module__.partition(".")[0] in (
        "quantbag",
        "sklearn",
        "lightgbm",
        "xgboost",
    )
    return not library and isinstance(estimator.get_params().get(key), str)


def _value(key: str, value: Any, takes_text: bool) -> Any:
    """A study file has no None, so writes "none", and names an ensemble's member by its import
    path.
    """
    if isinstance(value, list):
        return [_value(key, item, takes_text) for item in value]
    if isinstance(value, str) and plain(value) == "none":
        return None
    if key == "shrinkage" and plain(value) == "auto":
        return "auto"
    if key.rpartition("__")[2] != "estimator" or value is None:
        return value if takes_text else unquoted(value)
    member = resolve(value)
    return member() if isinstance(member, type) else clone(member)


def _configure(
    estimator: Any, params: Mapping[str, Any], horizon: int
) -> tuple[dict[str, Any], ...]:
    """Set the fixed parameters, and return the combinations of the listed ones."""
    grid = {}
    for key, value in sorted(params.items()):
        if key not in estimator.get_params() and not _is_free_keyword(estimator, key):
            raise ValueError(unknown("parameter", key, estimator.get_params()))
        if isinstance(value, range) and value[MAX_CANDIDATES:]:
            raise ValueError(
                f"{key} = {value} has over {MAX_CANDIDATES:,} values to try at each refit. List "
                "fewer."
            )
        values = list(value) if isinstance(value, list | range | np.ndarray) else [value]
        if isinstance(value, list) and _BY_FEATURE.search(key):
            values = [
                tuple(value) if key.endswith("monotone_constraints") else value
            ]  # XGBoost refuses a list
        elif (
            isinstance(estimator.get_params().get(key), tuple) and values and np.isscalar(values[0])
        ):
            values = [tuple(values)]
        if not values:
            raise ValueError(f"{key} = [] leaves nothing to choose from. List some values.")
        if key == "shrinkage" and len(values) > 1 and "auto" in values:
            raise ValueError(
                'shrinkage = "auto" already tries every strength. Give it alone, or list only numbers.'
            )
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
    leaves = {key: key.rpartition("__")[2] for key in estimator.get_params()}
    estimator.set_params(**{key: managed[leaf] for key, leaf in leaves.items() if leaf in managed})
    return tuple(ParameterGrid(grid))


def _is_free_keyword(estimator: Any, key: str) -> bool:
    """LightGBM and XGBoost pass on any keyword.

    One that is nearly a listed parameter is taken for a typing mistake.
    """
    owner, _, leaf = key.rpartition("__")
    estimator = estimator.get_params().get(owner) if owner else estimator
    if not hasattr(estimator, "get_params"):
        return False
    takes_any = inspect.getfullargspec(type(estimator).__init__).varkw is not None
    return takes_any and not difflib.get_close_matches(leaf, estimator.get_params(), cutoff=0.9)
