"""The table of tries: each recorded run and model, what changed, and what came of it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from quantbag.evidence.comparison import sharpe_difference
from quantbag.words import listed
from quantbag.workspace.registry import TRY, Registry

FIGURES = (
    "rank_ic",
    "gross_sharpe",
    "sharpe",
    "turnover",
    "break_even_bps",
    "alpha",
    "alpha_t",
    "t_needed",
)
"""The columns of a result's summary that the table shows."""
COLUMNS = (
    *("run_id", "name", "model", "kind", "changed"),
    *FIGURES,
    *("diagnosis", "verdict", "first_bar", "last_bar", "recorded_at"),
)
MOST_CHANGES = 4
LONGEST_VALUE = 40
Run = Mapping[str, Any]
"""As ``Registry.run`` gives it."""


def tries_table(root: Path, newest: int | None = None) -> pd.DataFrame:
    """A row for each run and model of a workspace, oldest first.

    With ``newest``, it has only that many runs, of those that were given a verdict.
    """
    rows = []
    previous = None
    previous_by_name: dict[str, Run] = {}
    for run in Registry(root).all_runs(newest):
        before = previous_by_name.get(run["name"], previous)
        rows += [_row(run, model, before) for model in _models(run)]
        if run["kind"] == TRY:
            previous = run
            previous_by_name[run["name"]] = run
    return pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(FIGURES, float))


def _row(run: Run, model: str, before: Run | None) -> dict[str, Any]:
    summary = run["summary"]
    figures = summary.get("figures", {}).get(model, {})
    verdict = summary.get("verdict")
    if verdict == "edge" and figures.get("diagnosis", "edge") != "edge":
        verdict = "no_edge"
    changed = _changes(before, run, model) if before else ""
    return {**run, **figures, "model": model, "changed": changed, "verdict": verdict}


def _models(run: Run) -> list[str]:
    """The names of a run's models, in the study's order."""
    named = [name for name in _model_settings(run) if name in run["identities"]]
    return list(dict.fromkeys([*named, *run["identities"]]))


def _model_settings(run: Run) -> dict[str, Any]:
    models = run["spec"].get("models", ())
    return {model["name"]: model for model in models if isinstance(model, dict)}


def _changes(before: Run, run: Run, model: str) -> str:
    """Word how a model's run differs from the run ``before``: in its settings, or else its data."""
    changes = []
    old = _flat(
        {key: value for key, value in before["spec"].items() if key not in ("name", "models")}
    )
    new = _flat(run["spec"])
    old_model = _model_settings(before).get(model)
    if model not in before["identities"]:
        changes.append("new model")
    elif old_model:
        old |= _flat(old_model, "model.")
        new |= _flat(_model_settings(run).get(model, {}), "model.")
    for key, value in new.items():
        # A release may add a setting, which is no change; a model's parameters come and go.
        is_comparable = key in old or key.startswith("model.") or _was_unset(key, old)
        if is_comparable and old.get(key) != value:
            changes.append(_change(key, old.get(key), value))
    unset = [key for key in old if key.startswith("model.") and key not in new]
    changes += [f"no {_short(key)}" for key in unset]
    if not changes and before["identities"][model] != run["identities"][model]:
        changes.append("its code")
    if before["last_bar"] != run["last_bar"]:
        changes.append(f"bars to {run['last_bar']}")
    elif not changes and before["fingerprint"] != run["fingerprint"]:
        changes.append("prices")
    elif not changes and _total_return(before, model) != _total_return(run, model):
        changes.append("its inputs")
    return listed(changes, MOST_CHANGES)


def _total_return(run: Run, model: str) -> Any:
    return run["summary"].get("figures", {}).get(model, {}).get("total_return")


def _was_unset(key: str, old: Mapping[str, Any]) -> bool:
    """Whether a key lies inside a setting that was something other than a table before."""
    parts = key.split(".")
    return any(".".join(parts[:length]) in old for length in range(1, len(parts)))


def _change(key: str, old: Any, new: Any) -> str:
    if isinstance(old, list) and isinstance(new, list):
        added = [f"+{_item(item)}" for item in new if item not in old]
        removed = [f"-{_item(item)}" for item in old if item not in new]
        if added or removed:
            return f"{_short(key)} {_cut(' '.join(added + removed))}"
    return f"{_short(key)} = {_cut(_item(new))}"


def _short(key: str) -> str:
    return key.removeprefix("model.").removeprefix("params.")


def _item(value: Any) -> str:
    """A setting in a few words. A feature's table gives just the values that are set."""
    if isinstance(value, dict):
        return " ".join(_item(item) for item in value.values() if item)
    return value.rpartition(":")[2] if isinstance(value, str) else json.dumps(value)


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_VALUE else f"{text[: LONGEST_VALUE - 3]}..."


def _flat(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one, with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def compare_runs(root: Path, run_ids: Sequence[int]) -> pd.DataFrame:
    """A column for each run: the settings, data and versions that differ, then every figure."""
    registry = Registry(root)
    runs = {run_id: registry.run(run_id) for run_id in run_ids}
    facts = ("name", "first_bar", "last_bar", "fingerprint", "versions")
    settings = [run["spec"] | {key: run[key] for key in facts} for run in runs.values()]
    rows = [
        (key, values)
        for key, values in _side_by_side(settings)
        if any(value != values[0] for value in values)
    ]
    rows += _side_by_side([run["summary"] for run in runs.values()])
    index = pd.Index([key for key, _ in rows], name="item")
    columns = pd.Index(list(runs), name="run_id")
    return pd.DataFrame([values for _, values in rows], index, columns, dtype=object)


def _side_by_side(records: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, list[Any]]]:
    """Each dotted key of any record, with its value in every record."""
    flat = [_flat(record) for record in records]
    for key in dict.fromkeys(key for record in flat for key in record):
        yield key, [record.get(key) for record in flat]


def tests_against_first(root: Path, run_ids: Sequence[int]) -> pd.DataFrame:
    """Test each model of the later runs against the first run's, on the bars that both have.

    The rival is the first run's model of the same name, or else its best.
    """
    registry = Registry(root)
    first = registry.run(run_ids[0])
    rivals = registry.returns(run_ids[0])
    best = first["summary"].get("best", next(iter(rivals)))
    rows = []
    for run_id in run_ids[1:]:
        horizons = [run["spec"].get("horizon", 1) for run in (first, registry.run(run_id))]
        for model, returns in registry.returns(run_id).items():
            rival = model if model in rivals else best
            n_bars = len(returns.index.intersection(rivals[rival].index))
            test = sharpe_difference(returns["excess"], rivals[rival]["excess"], max(horizons))
            rows.append({"run_id": run_id, "model": model, "rival": rival, "bars": n_bars} | test)
    return pd.DataFrame(rows)
