"""What the files of a signal log hold. docs/formats.md describes them."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    FiniteFloat,
    JsonValue,
    model_validator,
)

from quantbag.evidence import Verdict
from quantbag.storage import check_format, write_atomically

FORMAT = 3
YEARS = range(1678, 2262)
"""Those that every release of pandas can hold."""
SIGNAL = ("time", "ticker", "model", "forecast", "weight", "due", "late")
FROZEN = ["alpha_t", "alpha_p", "alpha_p_adjusted", "edge"]
"""The figures that would tell the verdict of the day."""


def _in_range(moment: datetime) -> datetime:
    if moment.year not in YEARS:
        raise ValueError(f"{moment} is out of range")
    return moment


def _a_bar(text: str) -> str:
    datetime.fromisoformat(text)
    return text


Moment = Annotated[AwareDatetime, AfterValidator(_in_range)]
Bar = Annotated[str, AfterValidator(_a_bar)]
Signal = tuple[Bar, str, str, FiniteFloat | None, FiniteFloat | None, AwareDatetime, bool]


class Stored(BaseModel):
    """A JSON file. The default of ``format`` is the newest that this release reads."""

    model_config = ConfigDict(frozen=True)

    format: int = 1

    @classmethod
    def read(cls, path: Path) -> Self:
        content = path.read_bytes()
        check_format(
            path, Stored.model_validate_json(content).format, cls.model_fields["format"].default
        )
        return cls.model_validate_json(content)

    def write(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json().encode() + b"\n")


class Link(Stored):
    """A numbered file of the log.

    In format 1 it has no digests of its own, and those of later files cover it.
    """

    format: int = FORMAT
    previous: str | None = None
    """The digest of the file before."""
    digest: str | None = None
    """Of ``previous`` and all else in the file."""


class Opening(BaseModel):
    """The judgement of a study on the day that a record began."""

    first_bar: Bar
    run_id: int | None
    verdict: Verdict
    sentence: str
    trials: int
    best: str
    tests: dict[str, dict[str, bool | float | None]]
    """By figure, then by model."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        """Refuse a verdict that lacks figures. In format 1, no digest would show that edit."""
        if set(self.tests) != set(FROZEN) or any(
            self.best not in figures for figures in self.tests.values()
        ):
            raise ValueError("the verdict lacks some of its figures")
        return self


class Earned(BaseModel):
    """Each model's forward return up to a bar, as it stood then."""

    bar: Bar
    returns: dict[str, FiniteFloat]


class Strategy(BaseModel):
    """The settings that a record trades by."""

    release: str
    """The release whose defaults it keeps, for settings that later ones add."""
    settings: dict[str, JsonValue]
    """Every resolved setting, by its dotted name. Code and tables stand as digests."""
    given: list[str]
    """Those that the user set. The others are defaults, which the record goes on with."""


class PastReturns(BaseModel):
    """Each model's sum and sum of squares of the backtest's net returns before a bar."""

    before: Bar
    sums: dict[str, tuple[FiniteFloat, FiniteFloat]]


class Publication(Link):
    identity: str
    """A digest of the strategy."""
    continues: str | None = None
    """The identity that the same record had until now."""
    published_at: Moment
    opening: Opening | None
    """Only in a record's first publication."""
    strategy: Strategy | None = None
    """Where the identity is new."""
    past: PastReturns | None = None
    earned: Earned | None = None
    signals: list[Signal]
    """As ``SIGNAL``."""
    catch_up: list[tuple[str, str, FiniteFloat]] = []
    """Ticker, model and the weight that the model holds, where the signal is hold and the decision
    behind it was never published.
    """


class Fill(BaseModel, frozen=True):
    """One execution, in the broker's own shares and prices."""

    time: Bar
    ticker: str
    shares: FiniteFloat
    """Negative for a sale."""
    price: FiniteFloat
    fee: FiniteFloat = 0.0
    id: str = ""


class Fills(Link):
    """The executions that a file added to those already logged."""

    received_at: Moment
    fills: list[Fill]
    withdrawn: list[Fill] = []
    """Logged fills that some of these correct."""


class OrderSheet(Link):
    """The orders given to a real account after a bar."""

    ordered_at: Moment
    bar: Bar
    model: str
    capital: FiniteFloat | None
    holdings: dict[str, FiniteFloat] | None
    """The account's value and shares, where the user stated them."""
    orders: dict[str, FiniteFloat]
    """Shares by ticker, negative to sell."""
    quotes: dict[str, FiniteFloat]
    """The last close of each ticker ordered or held. A vendor may restate it after a split."""


class Recovery(Link):
    """Ends every record before it, and owns up to the faults that the log had then."""

    recovered_at: Moment
    faults: list[str]


class LogHead(Stored):
    """Where the log ends.

    It is kept apart from the numbered files, so that it shows if the newest are gone.
    """

    format: int = FORMAT
    count: int
    digest: str
