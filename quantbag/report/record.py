"""A forward record as it is saved, so that a loaded result shows it as a fresh one does."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Self

import pandas as pd

from quantbag.live.forward import Forward
from quantbag.study.backtest import Backtest
from quantbag.study.result.saved import FolderStore
from quantbag.study.result.standing import next_orders
from quantbag.workspace.outputs import Content, text_content
from quantbag.workspace.tables import csv_content


@dataclass(frozen=True, eq=False)
class Record:
    facts: dict[str, Any]
    """What ``summary.json`` holds under ``forward``."""
    files: Mapping[str, Content]
    """What writes each of its tables, by its place in the folder."""
    tables: Mapping[str, pd.DataFrame]
    """By the same places, those that the page may read."""

    @classmethod
    def of(cls, forward: Forward, backtest: Backtest) -> Self:
        standing = next_orders(backtest, forward.books or backtest.as_loaded.books)
        # Its orders would be a paper account's, and its forecasts today's.
        standing = standing.drop(columns=["order", "order_value", "forecast"])
        published = forward.latest[["model", "ticker", "forecast", "published_at", "late"]]
        tables = {
            **forward.tables(),
            "details/forward_pnl.csv": forward.pnl,
            "details/forward_targets.csv": standing.merge(published, on=["model", "ticker"]),
        }
        facts = forward.to_dict() | {"holds_verdict": forward.holds_verdict, "files": list(tables)}
        return cls(facts, {file: csv_content([table]) for file, table in tables.items()}, tables)

    @classmethod
    def saved_in(cls, store: FolderStore) -> Self | None:
        facts = store.facts.get("forward")
        if facts is None:
            return None
        saved = [file for file in facts.get("files", ["signals.csv"]) if store.has(file)]
        files = {file: text_content(store.checked(file).read_bytes().decode()) for file in saved}
        tables = {file: store.read(file) for file in saved if file.startswith("details/")}
        return cls(facts, files, tables)

    def has_rows(self, file: str) -> bool:
        return b"".join(self.files[file]()).count(b"\n") > 1

    @property
    def began_at(self) -> pd.Timestamp:
        return pd.Timestamp(self.facts["began_at"])

    @property
    def sentence(self) -> str:
        """What its test says. The first release had none."""
        return str(self.facts.get("test", {}).get("sentence", ""))

    def table(self, name: str) -> pd.DataFrame:
        """Return a table by its file's name, without the ending. One that it lacks is empty."""
        named = (table for file, table in self.tables.items() if PurePosixPath(file).stem == name)
        return next(named, pd.DataFrame(columns=["time", "ticker", "model"]))
