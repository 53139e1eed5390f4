"""Prices from Yahoo, through the workspace's cache."""

from quantbag.market.yahoo.fetch import download, next_open, pull

__all__ = ["download", "next_open", "pull"]
