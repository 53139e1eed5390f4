"""The commands that look after prices."""

import logging
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from quantbag.cli import terminal
from quantbag.cli.options import End, Interval, Json, Read, Start, Workspace
from quantbag.errors import DataError, StorageError

MOST_SHOWN = 20
log = logging.getLogger(__name__)


def inspect(
    path: Annotated[
        Path, Argument(metavar="PATH", help="A price file, a folder of them, or a study file.")
    ],
    read: Read = None,
    start: Start = None,
    end: End = None,
    draft: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="List the doubtful moves in a new CSV file, to fill in and give as decisions.",
        ),
    ] = None,
    everything: Annotated[
        bool, Option("--all", help=f"List each ticker, even of more than {MOST_SHOWN}.")
    ] = False,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Show how a price file, or a study's tables, rates, universe and groups, are read.

    The status is 2 if it would not load.
    """
    from quantbag import market, storage
    from quantbag.market.checks import decisions

    if path.suffix.lower() == ".toml":
        if read or draft or everything:
            raise DataError(
                "--read, --draft and --all are for price files. Name the prices in place of "
                f"{path}, or put read options in the study."
            )
        dates = {name: date for name, date in (("start", start), ("end", end)) if date}
        _inspect_study(path, dates, storage.workspace_root(workspace), as_json=as_json)
        return
    options = market.ReadOptions.from_flags(read or ())
    if draft:
        draft = storage.user_path(draft)
    if draft and os.path.lexists(draft):
        raise StorageError(
            f"{draft} exists, and may hold your decisions. Name a new file; those given with "
            "--read decisions=FILE are carried into it."
        )
    inspection = market.inspect_prices(
        path, start=start, end=end, **options.model_dump(exclude_unset=True)
    )
    if draft:
        storage.write_atomically(
            draft, decisions.draft(inspection["doubts"], options).encode("utf-8-sig")
        )
    if as_json:
        terminal.show_json(inspection)
    else:
        if everything or len(inspection["tickers"]) <= MOST_SHOWN:
            _show_all(inspection)
        else:
            _show_briefly(inspection)
        if draft:
            terminal.show(
                f"Wrote {draft}. Under decision, write real, false, split 2 or spin-off 0.45, "
                f"then load with --read decisions={draft}."
            )
    if inspection["problems"]:
        raise DataError(inspection["problems"][0])


def _inspect_study(path: Path, dates: dict[str, str], root: Path, *, as_json: bool) -> None:
    from quantbag.api import Study
    from quantbag.study.inputs import inspect_inputs

    inspection = inspect_inputs(Study.from_file(path).replace(**dates), None, root)
    if as_json:
        terminal.show_json(inspection)
    else:
        terminal.show_facts({"prices": inspection["prices"]})
        for facts in inspection["inputs"]:
            terminal.show_facts(facts)
        if not inspection["inputs"]:
            terminal.show("The study has no table, series of rates, universe or groups.")
    if inspection["problems"]:
        raise DataError(inspection["problems"][0])


def _show_all(inspection: dict[str, Any]) -> None:
    for file in inspection["files"]:
        terminal.show_facts(file)
    for ticker, facts in inspection["tickers"].items():
        terminal.show_facts({"ticker": ticker} | facts)
    doubts = list(map(_doubt, inspection["doubts"]))
    terminal.show_facts(
        {
            "notes": inspection["notes"],
            "doubts": doubts,
            "problems": inspection["problems"] or "none",
        }
    )


def _show_briefly(inspection: dict[str, Any]) -> None:
    tickers = inspection["tickers"].values()
    largest = sorted(inspection["doubts"], key=_ratio_below_one)
    terminal.show_facts(inspection["files"][0] | {"files": len(inspection["files"])})
    terminal.show_facts(
        {
            "tickers": f"{len(tickers):,}; --all lists each, with its notes and doubts",
            "bars": f"{sum(ticker['bars'] for ticker in tickers):,}",
            "first": min(ticker["first"] for ticker in tickers),
            "last": max(ticker["last"] for ticker in tickers),
            "notes": inspection["summary"],
            "largest_doubts": list(map(_doubt, largest[:MOST_SHOWN])),
            "problems": inspection["problems"] or "none",
        }
    )


def _ratio_below_one(doubt: dict[str, Any]) -> float:
    """A move's ratio of prices or its inverse, so that a halving and a doubling sort together."""
    ratio: float = 1 + doubt["move"]
    return min(ratio, 1 / (ratio or 1))


def _doubt(doubt: dict[str, Any]) -> str:
    return f"{doubt['ticker']} {doubt['time']} {doubt['move']:+.1%}. {doubt['reason']}"


def pull(
    tickers: Annotated[list[str], Argument(metavar="TICKER...", help="Yahoo symbols.")],
    start: Start = None,
    end: End = None,
    interval: Interval = None,
    workspace: Workspace = None,
) -> None:
    """Fill or refresh the price cache from Yahoo."""
    from quantbag import market

    outcomes = market.pull(tickers, start, end, interval=interval or "1d", workspace=workspace)
    for pulled in outcomes:
        if pulled.error:
            log.error("%s", pulled.error)
            continue
        span = f"{pulled.first} to {pulled.last}".replace(" 00:00:00", "")
        terminal.show(f"{pulled.ticker}: {pulled.bars:,} bars, {pulled.new_bars:,} new, {span}")
        for note in pulled.notes:
            terminal.show(f"  Note: {note}")
    statuses = [pulled.error.exit_status for pulled in outcomes if pulled.error]
    raise Exit(min(statuses, default=0))
