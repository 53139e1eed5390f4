"""A grid of whole studies."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from quantbag.errors import StudyError
from quantbag.forecast import Model
from quantbag.forecast.labels.targets import Side
from quantbag.settings import Settings, as_list, plain, unknown
from quantbag.study.spec import Spec

MAX_VARIANTS = 10_000
"""Each keeps its returns in memory, and in the registry."""
_OF_THE_BOOK = {"positions", "costs", "cash"}
_READ_NO_DATA = _OF_THE_BOOK | {
    "models", "n_estimators", "curve_estimators", "folds", "seed", "lags", "volume_lags",
    "horizon", "fill", "min_train", "refit_every", "window", "holdout", "pooled",
}  # fmt: skip
"""A sweep over any other setting loads the data anew for each of its values."""


class Variant(NamedTuple):
    """One combination of a sweep's values. Variants with equal keys share that stage."""

    choice: dict[str, Any]
    spec: Spec
    data_key: Hashable
    forecast_key: Hashable


def variants(spec: Spec, grid: Mapping[str, Sequence[Any]]) -> list[Variant]:
    """Each combination of the values, with its study.

    ``positions.rule`` or ``positions__rule`` reaches a table, and ``models.momentum.window`` one
    model.
    """
    count = 1
    grid = {key: as_list(values) for key, values in grid.items()}
    for key, values in grid.items():
        if not values:
            raise StudyError(f"The sweep's {key} has no values. Write it as {key}=[a, b].")
        count *= len(values)
    if count > MAX_VARIANTS:
        raise StudyError(
            f"The sweep has {count:,} variants, and the limit is {MAX_VARIANTS:,}. List fewer "
            "values."
        )
    settings = [plain(key.replace("__", ".").partition(".")[0]) for key in grid]
    made = []
    for places in product(*(range(len(values)) for values in grid.values())):
        choice = {key: grid[key][place] for key, place in zip(grid, places, strict=True)}
        changed = _changed(spec, choice)
        of_models = *changed.other_series, *map(id, changed.all_tables)
        data_key = _places_beside(_READ_NO_DATA, settings, places), of_models
        made.append(
            Variant(choice, changed, data_key, _places_beside(_OF_THE_BOOK, settings, places))
        )
    return made


def _places_beside(
    left_out: set[str], settings: Sequence[str], places: Sequence[int]
) -> tuple[int, ...]:
    """Which value was chosen for each swept setting, but for those ``left_out``."""
    chosen = zip(settings, places, strict=True)
    return tuple(place for setting, place in chosen if setting not in left_out)


def _changed(spec: Spec, choice: Mapping[str, Any]) -> Spec:
    """The study with one choice of the swept values."""
    if not choice:
        return spec
    settings = _settings_of(spec)
    of_models = {}
    for key, value in choice.items():
        path = key.replace("__", ".")
        if path.startswith("models."):
            of_models[path.removeprefix("models.")] = value
        else:
            settings = _with(settings, path, value)
    if of_models:
        models = spec.replace(**settings).models if "models" in choice else spec.models
        settings["models"] = _with_in_models(models, of_models)
    return spec.replace(**settings)


def _with_in_models(models: Sequence[Model], values: Mapping[str, Any]) -> list[Any]:
    """The models, with some values changed.

    Each key is a model's name, then one of its keys or parameters.
    """
    changed: dict[str, Any] = {model.name: model for model in models}
    names = [model.name for model in models if not isinstance(model, Side)]
    for path, value in values.items():
        name, _, rest = path.partition(".")
        if name not in names:
            raise StudyError(f"The sweep names an {unknown('model', name, names)}")
        if not rest:
            raise StudyError(
                f"The sweep's models.{name} names no parameter. Write it as "
                f"models.{name}.PARAMETER."
            )
        if not rest.startswith("positions."):
            # Two underscores reach the parameter of a member, as in scikit-learn.
            rest = rest.removeprefix("params.").replace(".", "__")
        changed[name] = _with(changed[name], rest, value)
    return list(changed.values())


def _with(table: Any, path: str, value: Any) -> dict[str, Any]:
    """The settings given in ``table``, with ``value`` at a dotted ``path``.

    A table that is unset counts as empty.
    """
    settings = _settings_of(table)
    name, _, rest = path.partition(".")
    inner = settings.get(name)
    if rest and isinstance(inner, Settings | dict | None):
        return settings | {name: _with(inner, rest, value)}
    return settings | {path: value}


def _settings_of(table: Settings | dict[str, Any] | None) -> dict[str, Any]:
    """The settings that were set, and not left to their defaults."""
    if isinstance(table, Settings):
        return {name: getattr(table, name) for name in table.model_fields_set}
    return dict(table or {})
