"""Printing. Results go to standard output; progress and logs go to standard error."""

import io
import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quantbag.storage import writing

if TYPE_CHECKING:
    import pandas as pd

    from quantbag.study import Result

MAX_NOTES = 8


class _Log(logging.Handler):
    """Writes to whatever standard error is by then.

    Off a terminal, as under cron, each line has the time.
    """

    def emit(self, record: logging.LogRecord) -> None:
        layout = "%(asctime)s %(levelname)s %(message)s"
        if sys.stderr.isatty():
            layout = "%(levelname)s: %(message)s"
        line = logging.Formatter(layout, "%Y-%m-%dT%H:%M:%S%z").format(record)
        with suppress(OSError):
            print(line, file=sys.stderr, flush=True)


@contextmanager
def streams() -> Iterator[logging.Logger]:
    """Standard output and the log, for one command.

    A letter that the output's encoding lacks is written escaped.
    """
    log = logging.getLogger("quantbag")
    handler = _Log()
    stdout = sys.stdout
    stderr = sys.stderr
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log.addHandler(handler)
    try:
        yield log
    except Exception:
        if sys.stderr is not stderr:
            log.exception("This is a bug in quantbag.")
        raise
    finally:
        log.removeHandler(handler)
        if sys.stderr is not stderr:
            with suppress(OSError):
                sys.stderr.close()
            sys.stdout = stdout
            sys.stderr = stderr


def append_to(path: Path) -> None:
    """Send all further output to a file, since Task Scheduler and launchd have no shell."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        sys.stdout = sys.stderr = path.open(
            "a", buffering=1, encoding="utf-8", errors="backslashreplace"
        )


def show_schedule(text: str) -> None:
    """Print in the encoding of file names: an escaped letter in a path would break the schedule."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=sys.getfilesystemencoding())
    print(text)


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
    """Print a table. ``columns`` gives the heading and the format of each one to show."""
    if columns:
        cells = {
            heading: table[name].map(form.format, na_action="ignore")
            for name, (heading, form) in columns.items()
        }
        table = table[[]].assign(**cells)
    show(
        table.rename_axis(index=[None] * table.index.nlevels).to_string(na_rep="-", max_colwidth=60)
    )


def show_verdict(result: "Result") -> None:
    show(result.evidence.sentence)
    for sign in result.survivorship:
        show(f"Survivorship: {sign}")


def show_result(result: "Result") -> None:
    show(repr(result))
    for note in result.notes[:MAX_NOTES]:
        show(f"Note: {note}")
    if len(result.notes) > MAX_NOTES:
        show(f"The report has {len(result.notes) - MAX_NOTES} more notes.")
