"""A result's folder, read back. It holds only text and numbers, so reading it runs no code."""

import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn, cast

import pandas as pd

from quantbag.errors import StorageError, StudyError
from quantbag.evidence import Evidence
from quantbag.storage import MANIFEST, check_format
from quantbag.study.execution.fitting import FitCount
from quantbag.study.result import cross_section
from quantbag.study.result.provenance import Provenance
from quantbag.study.result.store import Store
from quantbag.study.result.summary import evidence_from_json, table_from_json
from quantbag.study.result.tables import TABLES, TEXT_COLUMNS
from quantbag.study.spec import BENCHMARK
from quantbag.study.stress import Stress
from quantbag.workspace.outputs import file_hash, read_manifest
from quantbag.workspace.parquet import read_parquet
from quantbag.workspace.tables import read_csv

log = logging.getLogger(__name__)

FORMAT = 3
"""Adding a table or a key of ``summary.json`` needs no new format: a folder may lack either."""
FILE_TYPES = ("csv", "parquet")
SUMMARY = "summary.json"
_UNITS_OF_FORMAT_1 = {
    "direction": "probability",
    "beats_median": "probability",
    "scaled_return": "volatilities",
}
"""By target. The first release did not save the forecasts' units."""


class FolderStore(Store):
    """Reads the tables from a saved result, checking each file against the manifest's hash."""

    def __init__(self, path: Path) -> None:
        """Open the folder ``path``, or the one that holds that file."""
        super().__init__()
        self.folder = path.parent if path.is_file() else path
        try:
            self.facts: dict[str, Any] = json.loads((self.folder / SUMMARY).read_bytes())
            check_format(self.folder / SUMMARY, self.facts["format"], FORMAT)
            self._read_facts()
        except OSError as error:
            raise StorageError(
                f"{self.folder} holds no saved result: {SUMMARY}: {error.strerror}. Name a folder "
                "such as reports/NAME."
            ) from None
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            raise StorageError(
                f"{self.folder / SUMMARY} is damaged ({error!r:.300}). Run the study again."
            ) from None
        # Read once: a table that a later save replaces must not pass for this result's.
        self._hashes = read_manifest(self.folder)
        if not self._hashes:
            log.warning("%s has no %s, so its files cannot be checked.", self.folder, MANIFEST)
        self.checked(SUMMARY)

    def _read_facts(self) -> None:
        facts = self.facts
        stored = facts["provenance"]
        unit = _UNITS_OF_FORMAT_1.get(str(stored["study"]["target"]), "return")
        provenance = {"units": dict.fromkeys(facts["models"], unit)} | stored
        self._provenance = cast(Provenance, provenance)
        self._summary = table_from_json(facts["models"] | {BENCHMARK: facts["benchmark"]})
        self._notes = tuple(facts["notes"])
        self._fits = FitCount(**facts["fits"])
        self.evidence = evidence_from_json(facts)
        self.stress = Stress.from_dict(facts["stress"]) if "stress" in facts else None
        counted_at = facts.get("counted_at")
        self.counted_at = pd.Timestamp(counted_at) if counted_at else None

    def checked(self, file: str) -> Path:
        """Return the path of one of the folder's files, if it is as it was saved."""
        path = self.folder / file
        saved_hashes = set(self._hashes.get(file, ()))
        if len(saved_hashes) > 1:
            raise StorageError(
                f"A save into {self.folder} is under way or was cut short, so its files may be of "
                "two runs. Wait for it, or run the study again."
            )
        if self._hashes and path.exists() and file_hash(path) not in saved_hashes:
            raise StorageError(
                f"{path} has changed since this result was saved. If the study was saved there "
                "again, load it again. Otherwise restore the file, or run the study again."
            )
        return path

    def has(self, file: str) -> bool:
        """Whether the result was saved with this file. ``details/`` may be left behind whole."""
        path = self.folder / file
        if not self._hashes:
            return path.exists()
        return file in self._hashes and path.parent.is_dir()

    def read(
        self, file: str, columns: Sequence[str] = (), text: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Check and read one of the folder's tables."""
        return read_table(self.checked(file), self._provenance, columns, text)

    def _make(self, name: str) -> Iterator[pd.DataFrame]:
        kind = TABLES[name]
        file = kind.file_as(self.save_as)
        if kind.is_detail and not self.has(file):
            self._tables[name] = pd.DataFrame(columns=kind.columns)
        else:
            self._tables[name] = self.read(file, kind.columns, kind.text)
        return iter([self._tables[name]])

    @property
    def run(self) -> NoReturn:
        raise StudyError(
            f"This result was loaded from {self.folder}, which holds its tables and verdict but "
            "no prices or models. Run the study again to reach those; its fits are cached."
        )

    @property
    def provenance(self) -> Provenance:
        return self._provenance

    @property
    def calendar(self) -> pd.DatetimeIndex:
        return self.times

    @property
    def survivorship(self) -> tuple[str, ...]:
        return tuple(self.facts.get("survivorship", ()))

    @property
    def fits(self) -> FitCount:
        return self._fits

    @property
    def save_as(self) -> str:
        return "parquet" if self.facts.get("tables") == "parquet" else "csv"

    def notes(self, evidence: Evidence) -> tuple[str, ...]:
        return self._notes

    def summary(self, evidence: Evidence) -> pd.DataFrame:
        return self._summary

    def ic(self, horizons: Sequence[int]) -> pd.DataFrame:
        table = self.table("ic")
        absent = set(horizons) - set(table["horizon"])
        if absent:
            raise StudyError(
                f"{self.folder} holds the IC at horizons {table['horizon'].unique().tolist()}, "
                f"and not at {min(absent)}. It has no prices to work out others from: run the "
                "study again; its fits are cached."
            )
        return table[table["horizon"].isin(horizons)].reset_index(drop=True)

    def quantiles(self, n_bins: int) -> pd.DataFrame:
        is_unfitted = set(self._provenance["units"].values()) == {"score"}
        if not (is_unfitted or self._provenance["study"]["target"] == "return"):
            raise StudyError(
                f"{self.folder} holds labels, and not the returns that {n_bins} quantiles "
                f"need. Ask for {cross_section.QUANTILES}, or run the study again; its fits are "
                "cached."
            )
        return cross_section.quantiles_of_saved(self.table("predictions"), n_bins)


def read_table(
    path: Path, provenance: Provenance, columns: Sequence[str] = (), text: Sequence[str] = ()
) -> pd.DataFrame:
    """Read a saved table that has at least ``columns``, with its times in the prices' zone."""
    if path.suffix == ".parquet":
        return read_parquet(path, columns)
    return read_csv(path, columns, (*TEXT_COLUMNS, *text), provenance["data"].get("timezone"))
