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
    path: Annotated[Path, Argument(metavar="PATH", help="A price file or a folder of them.")],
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
    as_json: Json = False,
) -> None:
    """Show what was read from a price file, and what is wrong with it.

    The status is 2 if it would not load.
    """
    from quantbag import market, storage
    from quantbag.market.checks import decisions

    options = market.ReadOptions.from_flags(read or ())
    if draft and os.path.lexists(draft := storage.user_path(draft)):
        raise StorageError(
            f"{draft} exists, and may hold your decisions. Name a new file; those given with "
            "--read decisions=FILE are carried into it."
        )
    found = market.inspect_prices(
        path, start=start, end=end, **options.model_dump(exclude_unset=True)
    )
    if draft:
        storage.write_atomically(
            draft, decisions.draft(found["doubts"], options).encode("utf-8-sig")
        )
    if as_json:
        terminal.show_json(found)
    else:
        (_show_all if everything or len(found["tickers"]) <= MOST_SHOWN else _show_briefly)(found)
        if draft:
            terminal.show(
                f"Wrote {draft}. Under decision, write real, false, split 2 or spin-off 0.45, "
                f"then load with --read decisions={draft}."
            )
    for problem in found["problems"][:1]:
        raise DataError(problem)


def _show_all(found: dict[str, Any]) -> None:
    for file in found["files"]:
        terminal.show_facts(file)
    for ticker, facts in found["tickers"].items():
        terminal.show_facts({"ticker": ticker} | facts)
    doubts = list(map(_doubt, found["doubts"]))
    terminal.show_facts(
        {"notes": found["notes"], "doubts": doubts, "problems": found["problems"] or "none"}
    )


def _show_briefly(found: dict[str, Any]) -> None:
    tickers = found["tickers"].values()
    largest = sorted(
        found["doubts"], key=lambda each: min(1 + each["move"], 1 / (1 + each["move"] or 1))
    )
    terminal.show_facts(found["files"][0] | {"files": len(found["files"])})
    terminal.show_facts(
        {
            "tickers": f"{len(tickers):,}; --all lists each, with its notes and doubts",
            "bars": f"{sum(each['bars'] for each in tickers):,}",
            "first": min(each["first"] for each in tickers),
            "last": max(each["last"] for each in tickers),
            "notes": found["summary"],
            "largest_doubts": list(map(_doubt, largest[:MOST_SHOWN])),
            "problems": found["problems"] or "none",
        }
    )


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
    raise Exit(min((pulled.error.exit_status for pulled in outcomes if pulled.error), default=0))
