"""A grid of whole studies."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from quantbag.errors import StudyError
from quantbag.settings import Settings, as_list
from quantbag.study.spec import Spec

MAX_VARIANTS = 200
"""Each is judged against all the others, which takes time in the square of their number."""


def variants(spec: Spec, grid: Mapping[str, Sequence[Any]]) -> list[tuple[dict[str, Any], Spec]]:
    """Each combination of the values, with its study. ``positions.rule`` or ``positions__rule`` reaches a table."""
    count, grid = 1, {key: as_list(values) for key, values in grid.items()}
    for key, values in grid.items():
        if not values:
            raise StudyError(f"The sweep's {key} has no values. Write it as {key}=[a, b].")
        count *= len(values)
    if count > MAX_VARIANTS:
        raise StudyError(f"The sweep has {count:,} variants, and the limit is {MAX_VARIANTS:,}. List fewer values.")
    choices = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    return [(choice, _changed(spec, choice)) for choice in choices]


def _changed(spec: Spec, choice: Mapping[str, Any]) -> Spec:
    changes: dict[str, Any] = {}
    for key, value in choice.items():
        table, _, inner = key.replace("__", ".").partition(".")
        if inner and isinstance(current := getattr(spec, table, None), Settings):
            changes.setdefault(table, {name: getattr(current, name) for name in current.model_fields_set})[inner] = (
                value
            )
        else:
            changes[key] = value
    return spec.replace(**changes)
