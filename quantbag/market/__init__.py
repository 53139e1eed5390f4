"""Prices: files, Yahoo, adjustment and quality checks."""

from quantbag.market.data import MarketData
from quantbag.market.eligibility import Eligibility
from quantbag.market.loading import inspect_prices, load_prices, sample_prices
from quantbag.market.options import ReadOptions
from quantbag.market.prices import Listing, Prices
from quantbag.market.yahoo import download, pull

__all__ = [
    "Eligibility",
    "Listing",
    "MarketData",
    "Prices",
    "ReadOptions",
    "download",
    "inspect_prices",
    "load_prices",
    "pull",
    "sample_prices",
]
