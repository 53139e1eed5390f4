"""Prices: files, Yahoo, adjustment and quality checks."""

from quantbag.market.data import MarketData
from quantbag.market.eligibility import Eligibility
from quantbag.market.loading import inspect_prices, load_prices, sample_prices
from quantbag.market.options import ReadOptions
from quantbag.market.point_in_time.groups import Groups
from quantbag.market.point_in_time.series import read_series
from quantbag.market.point_in_time.table import Table
from quantbag.market.point_in_time.universe import Universe
from quantbag.market.prices import Listing, Prices
from quantbag.market.yahoo import download, pull

__all__ = [
    "Eligibility",
    "Groups",
    "Listing",
    "MarketData",
    "Prices",
    "ReadOptions",
    "Table",
    "Universe",
    "download",
    "inspect_prices",
    "load_prices",
    "pull",
    "read_series",
    "sample_prices",
]
