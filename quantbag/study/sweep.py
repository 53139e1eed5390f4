"""A grid of whole studies."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from quantbag.errors import StudyError
from quantbag.forecast import Model
from quantbag.forecast.labels.targets import Side
from quantbag.settings import Settings, as_list, unknown
from quantbag.study.spec import Spec

MAX_VARIANTS = 200
"""Each is judged against all the others, which takes time in the square of their number."""


def variants(spec: Spec, grid: Mapping[str, Sequence[Any]]) -> list[tuple[dict[str, Any], Spec]]:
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
    choices = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    return [(choice, _changed(spec, choice)) for choice in choices]


def _changed(spec: Spec, choice: Mapping[str, Any]) -> Spec:
    """The study with one choice of the swept values."""
    if not choice:
        return spec
    settings = _settings_of(spec)
    for key, value in choice.items():
        path = key.replace("__", ".")
        if path.startswith("models."):
            models = spec.replace(**settings).models
            settings["models"] = _with_in_model(models, path.removeprefix("models."), value)
        else:
            settings = _with(settings, path, value)
    return spec.replace(**settings)


def _with_in_model(models: Sequence[Model], path: str, value: Any) -> list[Any]:
    """The models, with one value changed.

    ``path`` is a model's name, then one of its keys or parameters.
    """
    name, _, rest = path.partition(".")
    names = [model.name for model in models if not isinstance(model, Side)]
    if name not in names:
        raise StudyError(f"The sweep names an {unknown('model', name, names)}")
    if not rest:
        raise StudyError(
            f"The sweep's models.{name} names no parameter. Write it as models.{name}.PARAMETER."
        )
    if not rest.startswith("positions."):
        # Two underscores reach the parameter of a member, as in scikit-learn.
        rest = rest.removeprefix("params.").replace(".", "__")
    return [_with(model, rest, value) if model.name == name else model for model in models]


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
