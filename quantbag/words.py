"""Counts and lists, as messages and notes word them."""

from collections.abc import Iterable


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listed(names: Iterable[str], most: int = 5) -> str:
    """The first few, and how many more there are: a whole market would fill the screen."""
    names = list(names)
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
