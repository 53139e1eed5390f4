"""Printing. Results go to standard output; progress and logs go to standard error."""

import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from quantbag.study import Result

MAX_NOTES = 8
COMPARISON = {
    "r2_oos": ("R2", "{:+.2%}"),
    "total_return": ("return", "{:+,.1%}"),
    "cagr": ("CAGR", "{:+.1%}"),
    "sharpe": ("Sharpe", "{:.2f}"),
    "max_drawdown": ("drawdown", "{:.1%}"),
    "alpha": ("alpha", "{:+.1%}"),
    "alpha_p_adjusted": ("p", "{:.3f}"),
}


@contextmanager
def logging_to_stderr() -> Iterator[logging.Logger]:
    """Off a terminal, as under cron, each line has the time."""
    log, handler = logging.getLogger("quantbag"), logging.StreamHandler()
    layout = "%(levelname)s: %(message)s" if sys.stderr.isatty() else "%(asctime)s %(levelname)s %(message)s"
    handler.setFormatter(logging.Formatter(layout, "%Y-%m-%dT%H:%M:%S%z"))
    log.addHandler(handler)
    try:
        yield log
    finally:
        log.removeHandler(handler)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show(text: str = "") -> None:
    """Print, with the control characters that a ticker or a name might hold made harmless."""
    print("".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text))


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str, allow_nan=False))


def show_facts(facts: Mapping[str, Any]) -> None:
    for key, value in facts.items():
        if isinstance(value, Mapping):
            value = ", ".join(f"{name} = {item}" for name, item in value.items())
        elif isinstance(value, list):
            value = ("\n" + " " * 18).join(map(str, value))
        if value not in (None, ""):
            show(f"{key.replace('_', ' '):<17} {value}")
    show()


def show_table(table: "pd.DataFrame", columns: Mapping[str, tuple[str, str]] | None = None) -> None:
    """``columns`` gives the heading and the format of each one to show."""
    if columns:
        cells = {heading: table[name].map(form.format, na_action="ignore") for name, (heading, form) in columns.items()}
        table = table[[]].assign(**cells)
    show(table.rename_axis(index=[None] * table.index.nlevels).to_string(na_rep="-", max_colwidth=60))


def show_result(result: "Result") -> None:
    show(result.evidence.sentence + "\n")
    show_table(result.summary, COMPARISON)
    show(
        "\nNet of costs. R2 is against the training mean; alpha is a year, over always long; p allows for every trial."
    )
    for note in result.notes[:MAX_NOTES]:
        show(f"Note: {note}")
    if len(result.notes) > MAX_NOTES:
        show(f"The report has {len(result.notes) - MAX_NOTES} more notes.")
