"""``Saved``: a result's folder, read back.

It holds only text and numbers, so reading it runs no code.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from quantbag.errors import StorageError
from quantbag.evidence import Evidence, Verdict, forecasts
from quantbag.evidence.assessment import challenge_table
from quantbag.storage import check_format
from quantbag.study.execution.fitting import FitCount
from quantbag.study.result.tables import TABLES
from quantbag.study.spec import BENCHMARK
from quantbag.study.stress import Stress
from quantbag.workspace.parquet import read_parquet
from quantbag.workspace.tables import read_csv

FORMATS = {"csv": 1, "parquet": 2}
"""A result's format, by how its long tables are saved.

One in CSV stays open to releases that know no Parquet.
"""
FORMAT = max(FORMATS.values())
LONG_TABLES = ("predictions", "weights", "trades", "round_trips")
SUMMARY = "summary.json"
DIRECTION_FIGURES = {
    name: f"direction_{name}" for name in forecasts.COLUMNS if name.startswith("hit_rate")
}
"""The summary's names for them, since its ``hit_rate`` is the share of winning bars."""
_WORDS = (
    "ticker",
    "model",
    "method",
    "feature",
    "parameter",
    "kind",
    "group",
    "cluster",
    "table",
    "column",
    "factor",
    "reason",
    "side",
    "exit_reason",
)
_UNITS = {
    "direction": "probability",
    "beats_median": "probability",
    "scaled_return": "volatilities",
}


def file_of(table: str, save_as: str) -> str:
    """A table's place in a saved result."""
    file = TABLES[table].file
    return file.replace(".csv", f".{save_as}") if table in LONG_TABLES else file


@dataclass(frozen=True, eq=False)
class Saved:
    folder: Path
    facts: dict[str, Any]
    """The content of ``summary.json``."""

    @classmethod
    def open(cls, path: Path) -> Self:
        """``path`` is the folder, or a file in it."""
        folder = path.parent if path.is_file() else path
        try:
            facts = json.loads((folder / SUMMARY).read_bytes())
            check_format(folder / SUMMARY, facts["format"], FORMAT)
            saved = cls(folder, facts)
            _ = saved.evidence, saved.provenance, saved.stress, saved.notes, saved.fits
        except OSError as error:
            raise StorageError(
                f"{folder} holds no saved result: {SUMMARY}: {error.strerror}. Name a folder such "
                "as reports/NAME."
            ) from None
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise StorageError(
                f"{folder / SUMMARY} is damaged ({error!r}). Run the study again."
            ) from None
        return saved

    @cached_property
    def provenance(self) -> dict[str, Any]:
        stored = self.facts["provenance"]
        return {
            "units": dict.fromkeys(
                self.facts["models"], _UNITS.get(str(stored["study"]["target"]), "return")
            )
        } | dict(stored)

    @property
    def save_as(self) -> str:
        return "parquet" if self.facts.get("tables") == "parquet" else "csv"

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self.facts["notes"])

    @property
    def survivorship(self) -> tuple[str, ...]:
        return tuple(self.facts.get("survivorship", ()))

    @property
    def fits(self) -> FitCount:
        return FitCount(**self.facts["fits"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        return _by_model(self.facts["models"] | {BENCHMARK: self.facts["benchmark"]})

    @cached_property
    def evidence(self) -> Evidence:
        facts, table = self.facts, _by_model(self.facts["models"])
        tested = table.drop(columns="hit_rate").rename(
            columns={new: old for old, new in DIRECTION_FIGURES.items()}
        )
        of_forecasts = tested.columns.intersection(forecasts.COLUMNS, sort=False)
        ranked = table.assign(sound=~table["ruined"]).sort_values(
            ["edge", "sound", "alpha_t"], ascending=False
        )
        return Evidence(
            verdict=Verdict(facts["verdict"]),
            sentence=facts["sentence"],
            trials=facts["trials"],
            best=facts.get("best", ranked.index[0]),
            returns=tested.drop(columns=of_forecasts),
            forecasts=tested[of_forecasts],
            pairs=pd.DataFrame(facts.get("pairs", []), columns=forecasts.PAIR_COLUMNS),
            pbo=np.nan if facts["pbo"] is None else facts["pbo"],
            challenges=challenge_table(facts.get("challenges", [])),
            look=facts.get("look", 1),
            level=facts.get("level") or np.nan,
            next_try=facts.get("next_try", ""),
        )

    @cached_property
    def stress(self) -> Stress | None:
        return Stress.from_dict(self.facts["stress"]) if "stress" in self.facts else None

    def parts(self, name: str) -> Iterator[pd.DataFrame]:
        """A table of details that the folder lacks is empty."""
        kind = TABLES[name]
        file = file_of(name, self.save_as)
        if "/" in file and not (self.folder / file).exists():
            yield pd.DataFrame(columns=kind.columns)
        elif file != kind.file:
            yield read_parquet(self.folder / file, kind.columns)
        else:
            words = (*_WORDS, "value") if name == "tuning" else _WORDS
            yield self.read(kind.file, kind.columns, words)

    def read(
        self, file: str, columns: Sequence[str] = (), words: Sequence[str] = _WORDS
    ) -> pd.DataFrame:
        return read_csv(self.folder / file, columns, words, self.provenance["data"].get("timezone"))


def _by_model(figures: dict[str, dict[str, Any]]) -> pd.DataFrame:
    rows = [
        {name: np.nan if value is None else value for name, value in row.items()}
        for row in figures.values()
    ]
    return pd.DataFrame(rows, pd.Index(list(figures), name="model"))
