"""Counts and lists, as messages and notes word them."""

from collections.abc import Iterable


def counted(n: int, noun: str) -> str:
    """A count with its noun, as in "1 bar" and "2,000 bars"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listed(names: Iterable[str], most: int = 5) -> str:
    """The first few, and how many more there are: a whole market would fill the screen."""
    names = list(names)
    shown = ", ".join(names[:most])
    if len(names) > most:
        return f"{shown} and {len(names) - most:,} more"
    return shown
