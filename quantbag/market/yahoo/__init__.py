"""Prices from Yahoo, through the workspace's cache."""

from quantbag.market.yahoo.fetch import download, is_awaited, next_open, pull

__all__ = ["download", "is_awaited", "next_open", "pull"]
