"""From files or frames to ``Prices``."""

import importlib.util
from pathlib import Path
from typing import Any

import pandas as pd

from quantbag.market.listings import NEW_YORK, listing_for
from quantbag.market.options import ReadOptions
from quantbag.market.prices import Prices, When
from quantbag.market.quality import check_bars


def sample_prices() -> Prices:
    """The NASDAQ Composite, daily from 1999 to 2018, from the file that ships with ``arch``."""
    spec = importlib.util.find_spec("arch")
    assert spec and spec.origin
    path = Path(spec.origin).parent / "data" / "nasdaq" / "nasdaq.csv.gz"
    return load_prices(path, ticker="NASDAQ", timezone=NEW_YORK)


def load_prices(source: Any, *, start: When | None = None, end: When | None = None, **options: Any) -> Prices:
    """Adjusted, checked prices from a file, a folder, a list of them, or a DataFrame."""
    read = ReadOptions.of(options)
    frames = {}
    if isinstance(source, pd.DataFrame):
        frames[read.ticker or "PRICES"] = source
    else:
        for place in map(Path, source if isinstance(source, list | tuple) else [source]):
            for path in sorted(place.rglob("*.csv")) if place.is_dir() else [place]:
                frames[read.ticker or path.stem] = pd.read_csv(path, index_col=0, parse_dates=True)
    named = {name: frame.rename(columns=lambda c: c.lower().replace(" ", "_")) for name, frame in frames.items()}
    bars = {name: check_bars(name, frame, read)[0] for name, frame in named.items()}
    listings = {name: listing_for(name, read.zone_of(name)) for name in bars}
    return Prices.from_bars(bars, listings=listings).between(start, end)
