"""What reproduces a run. It is a plain dict, as ``summary.json`` holds it, with typed keys."""

from typing import Any, NotRequired, TypedDict


class DataProvenance(TypedDict):
    """The traded prices."""

    source: str
    tickers: list[str]
    bars: int
    first: str
    last: str
    timezone: NotRequired[str | None]
    fingerprint: str


class Provenance(TypedDict):
    """A key that an earlier release did not save must be ``NotRequired``."""

    study: dict[str, Any]
    """Every setting, as a study file gives it."""
    data: DataProvenance
    units: dict[str, str]
    """What each model's forecasts are in."""
    horizons: NotRequired[dict[str, int]]
    """The bars that each model forecasts. A blend has the longest of its members'."""
    as_loaded: NotRequired[list[str]]
    """The models whose accounts keep the doubtful moves, since they do worse with them."""
    versions: dict[str, str]
    run_id: NotRequired[int | None]
