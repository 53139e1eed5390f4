"""Prices: files, Yahoo, adjustment and quality checks."""

from quantbag.market.prices import Listing, Prices

__all__ = ["Listing", "Prices"]
