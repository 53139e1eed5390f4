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
    table: Any = spec
    for key, value in choice.items():
        path = key.replace("__", ".")
        if path.startswith("models."):
            models = (spec if table is spec else spec.replace(**table)).models
            path, value = "models", _with_in_model(models, path.removeprefix("models."), value)
        table = _with(table, path, value)
    return spec.replace(**table) if choice else spec


def _with_in_model(models: Sequence[Model], path: str, value: Any) -> list[Any]:
    """``path`` is a model's name, then one of its keys or parameters."""
    name, _, rest = path.partition(".")
    if name not in (names := [model.name for model in models if not isinstance(model, Side)]):
        raise StudyError(f"The sweep names an {unknown('model', name, names)}")
    if not rest:
        raise StudyError(
            f"The sweep's models.{name} names no parameter. Write it as models.{name}.PARAMETER."
        )
    if not rest.startswith("positions."):
        rest = rest.removeprefix("params.").replace(
            ".", "__"
        )  # as scikit-learn reaches a member's parameter
    return [_with(model, rest, value) if model.name == name else model for model in models]


def _with(table: Any, path: str, value: Any) -> dict[str, Any]:
    """The settings given in ``table``, with ``value`` at a dotted ``path``.

    A table that is unset counts as empty.
    """
    given = (
        {name: getattr(table, name) for name in table.model_fields_set}
        if isinstance(table, Settings)
        else table
    )
    name, _, rest = path.partition(".")
    inner = given.get(name) if given else None
    if rest and isinstance(inner, Settings | dict | None):
        return {**(given or {}), name: _with(inner, rest, value)}
    return {**(given or {}), path: value}
