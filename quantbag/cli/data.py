"""The commands that look after prices."""

import logging
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from quantbag.cli import terminal
from quantbag.cli.options import End, Interval, Json, Read, Start, Workspace
from quantbag.errors import DataError, StorageError

log = logging.getLogger(__name__)


def inspect(
    path: Annotated[Path, Argument(metavar="PATH", help="A price file or a folder of them.")],
    read: Read = None,
    start: Start = None,
    end: End = None,
    draft: Annotated[
        Path | None,
        Option(metavar="FILE", help="List the doubtful moves in a new CSV file, to fill in and give as decisions."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what was read from a price file, and what is wrong with it. The status is 2 if it would not load."""
    from quantbag import market, storage
    from quantbag.market.checks import decisions

    options = market.ReadOptions.from_flags(read or ())
    if draft and os.path.lexists(draft := storage.user_path(draft)):
        raise StorageError(
            f"{draft} exists, and may hold your decisions. Name a new file; those given with --read decisions=FILE "
            "are carried into it."
        )
    found = market.inspect_prices(path, start=start, end=end, **options.model_dump(exclude_unset=True))
    if draft:
        storage.write_atomically(draft, decisions.draft(found["doubts"], options).encode("utf-8-sig"))
    if as_json:
        terminal.show_json(found)
    else:
        for file in found["files"]:
            terminal.show_facts(file)
        for ticker, facts in found["tickers"].items():
            terminal.show_facts({"ticker": ticker} | facts)
        doubts = [f"{each['ticker']} {each['time']} {each['move']:+.1%}. {each['reason']}" for each in found["doubts"]]
        terminal.show_facts({"notes": found["notes"], "doubts": doubts, "problems": found["problems"] or "none"})
        if draft:
            terminal.show(
                f"Wrote {draft}. Under decision, write real, false, split 2 or spin-off 0.45, then load with "
                f"--read decisions={draft}."
            )
    for problem in found["problems"][:1]:
        raise DataError(problem)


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
