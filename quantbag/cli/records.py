"""The commands that read the registry of runs, and set its seal."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from quantbag.cli import terminal
from quantbag.cli.options import Json, Workspace
from quantbag.storage import workspace_root

if TYPE_CHECKING:
    import pandas as pd

TRIES = {
    "changed": ("changed", "{}"),
    "rank_ic": ("IC", "{:+.3f}"),
    "gross_sharpe": ("gross Sharpe", "{:.2f}"),
    "sharpe": ("net", "{:.2f}"),
    "turnover": ("turnover", "{:,.1f}"),
    "break_even_bps": ("break-even bp", "{:,.1f}"),
    "alpha_t": ("t", "{:.1f}"),
    "diagnosis": ("diagnosis", "{}"),
}
DIFFERENCES = {
    "rival": ("against", "{}"),
    "bars": ("common bars", "{:,}"),
    "sharpe_difference": ("Sharpe difference", "{:+.2f}"),
    "difference_t": ("t", "{:+.1f}"),
}


def seal(
    date: Annotated[
        str | None,
        Argument(metavar="[DATE]", help="The first sealed date. With none, the seal is shown."),
    ] = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Hold back the bars from a date on, until a confirmation."""
    from quantbag import research
    from quantbag.workspace.seals import read_seal

    root = workspace_root(workspace)
    current = read_seal(root) if date is None else research.seal(date, workspace=root)
    if as_json:
        terminal.show_json(current and asdict(current))
    else:
        terminal.show(repr(current) if current else "This workspace has no seal.")


def runs(
    numbers: Annotated[
        list[int] | None,
        Argument(metavar="[RUN]...", help="One run to show, or several to compare with the first."),
    ] = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """List, show and compare the recorded runs."""
    from quantbag.workspace.registry import Registry

    root = workspace_root(workspace)
    registry = Registry(root)
    if not numbers:
        _list(root, as_json)
    elif as_json:
        terminal.show_json([registry.run(number) for number in numbers])
    elif len(numbers) == 1:
        terminal.show_json(registry.run(numbers[0]))
    else:
        _compare(root, numbers)


def _list(root: Path, as_json: bool) -> None:
    from quantbag.study.tries import tries_table
    from quantbag.workspace.registry import TRY, Registry
    from quantbag.workspace.seals import read_seal

    registry = Registry(root)
    tries = tries_table(root)
    n_trials = registry.count_trials()
    if as_json:
        by_run = registry.runs().drop(columns="sentence", errors="ignore").reset_index()
        terminal.show_json({"trials": n_trials, "runs": _rows(by_run), "tries": _rows(tries)})
        return
    if len(tries):
        names = tries["name"].where(
            tries["kind"] == TRY, tries["name"] + " (" + tries["kind"] + ")"
        )
        # Runs from before 0.3.0 have a verdict but no diagnosis.
        shown = tries.assign(name=names, diagnosis=tries["diagnosis"].fillna(tries["verdict"]))
        terminal.show_table(shown.set_index(["run_id", "name", "model"]), TRIES)
    n_runs = tries["run_id"].nunique()
    terminal.show(f"Runs: {n_runs}. Trials that the next verdict allows for: {n_trials}.")
    current = read_seal(root)
    if current:
        terminal.show(repr(current))


def _compare(root: Path, numbers: list[int]) -> None:
    from quantbag.study.tries import compare_runs, tests_against_first

    terminal.show_table(
        compare_runs(root, numbers).drop("sentence", errors="ignore").infer_objects()
    )
    terminal.show(f"\nNet Sharpe ratios against run {numbers[0]}'s. A t within 2 could be luck.")
    tests = tests_against_first(root, numbers)
    terminal.show_table(tests.set_index(["run_id", "model"]), DIFFERENCES)


def _rows(table: "pd.DataFrame") -> Any:
    return json.loads(table.to_json(orient="records"))
