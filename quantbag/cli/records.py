"""The command that reads the run registry."""

import json
from typing import Annotated

from typer import Argument

from quantbag.cli import terminal
from quantbag.cli.options import Json, Workspace
from quantbag.storage import workspace_root


def runs(
    numbers: Annotated[
        list[int] | None,
        Argument(metavar="[RUN]...", help="One run to show, or several to compare."),
    ] = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """List, show and compare the recorded runs."""
    from quantbag.workspace.registry import Registry

    registry = Registry(workspace_root(workspace))
    if numbers and as_json:
        terminal.show_json([registry.run(number) for number in numbers])
    elif numbers and len(numbers) == 1:
        terminal.show_json(registry.run(numbers[0]))
    elif numbers:
        terminal.show_table(
            registry.compare(numbers).drop("sentence", errors="ignore").infer_objects()
        )
    else:
        table = registry.runs().drop(columns="sentence", errors="ignore")
        trials = registry.count_trials()
        if as_json:
            terminal.show_json(
                {
                    "trials": trials,
                    "runs": json.loads(table.reset_index().to_json(orient="records")),
                }
            )
            return
        if len(table):
            terminal.show_table(table)
        terminal.show(f"Runs: {len(table)}. Trials that the next verdict allows for: {trials}.")
