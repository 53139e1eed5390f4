"""``MarketData``: everything that a study knows of the market."""

from dataclasses import dataclass, field
from functools import cached_property

from quantbag.market.columns import own_copy
from quantbag.market.derived import is_settled, settle
from quantbag.market.eligibility import Eligibility
from quantbag.market.point_in_time.known import Outside
from quantbag.market.prices import Prices


def settled(prices: Prices) -> Prices:
    """Return prices that share no later edit with these, and remember what is derived from them."""
    return prices if is_settled(prices) else settle(prices.map(own_copy))


@dataclass(frozen=True, eq=False)
class MarketData:
    loaded: Prices
    """Everything from the study's start to its end, with the series that are only read."""
    traded: Prices
    """The tickers that get forecasts. Their bars are the study's calendar."""
    benchmark: dict[str, float] = field(default_factory=dict)
    """The benchmark's weights by loaded ticker; if empty, equal stakes in the traded ones."""
    outside: Outside = field(default_factory=Outside)
    """Where the prices' tables, members and groups came from."""

    def __post_init__(self) -> None:
        """Take private copies of the prices, so that what is derived from them can be cached."""
        loaded = settled(self.loaded)
        traded = loaded if self.traded is self.loaded else settled(self.traded)
        vars(self).update(loaded=loaded, traded=traded)  # The fields are frozen.

    @cached_property
    def eligibility(self) -> Eligibility:
        return Eligibility(self.traded)

    @cached_property
    def fingerprint(self) -> str:
        return self.loaded.fingerprint()
