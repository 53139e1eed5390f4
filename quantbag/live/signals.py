"""The signal log: a numbered file for each publication, which appears whole and is never touched again."""

from pathlib import Path
from typing import Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError

from quantbag.errors import StorageError
from quantbag.evidence import Verdict
from quantbag.storage import check_format, safe_name, write_atomically

FORMAT = 1


class Stored(BaseModel):
    """A JSON file, as docs/formats.md describes it."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT

    @classmethod
    def read(cls, path: Path) -> Self:
        content = path.read_bytes()
        check_format(path, Stored.model_validate_json(content).format, FORMAT)
        return cls.model_validate_json(content)

    def write(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json().encode() + b"\n")


class Opening(BaseModel):
    """The judgement of a study on the day that a record began."""

    first_bar: str
    run_id: int | None
    verdict: Verdict
    sentence: str
    trials: int
    best: str
    tests: dict[str, dict[str, bool | float | None]]
    """By figure, then by model."""


class Publication(Stored):
    identity: str
    """A digest of what defines the signals. Publications that share it are one record."""
    published_at: AwareDatetime
    opening: Opening | None
    """Only in a record's first publication."""
    signals: list[tuple[str, str, str, float | None, float | None, AwareDatetime, bool]]
    """As ``SIGNAL``."""


SIGNAL = ("time", "ticker", "model", "forecast", "weight", "due", "late")


class SignalLog:
    """A study's publications, oldest first. Hold the study's lock from reading it to appending."""

    def __init__(self, root: Path, name: str) -> None:
        self._folder = root / "data" / "signals" / safe_name(name)
        count = len(list(self._folder.glob("[0-9]" * 6 + ".json")))
        self.publications = [self._read(self._path(number)) for number in range(1, count + 1)]

    def append(self, publication: Publication) -> None:
        publication.write(self._path(len(self.publications) + 1))
        self.publications.append(publication)

    def _path(self, number: int) -> Path:
        return self._folder / f"{number:06}.json"

    def _read(self, path: Path) -> Publication:
        try:
            return Publication.read(path)
        except (OSError, ValidationError) as error:
            fault = error.strerror if isinstance(error, OSError) else "it is damaged"
            raise StorageError(
                f"Cannot read {path}, which holds published signals: {fault}. The log was left untouched. Restore the "
                "file from a backup, or give the study another name to start a new log."
            ) from error
