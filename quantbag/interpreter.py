"""Sparing CPython needless work while it imports or compiles."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_FRAME_WORDS = 2**15


def call_with_room(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call ``function`` with room on the stack for about a thousand frames.

    CPython keeps its frames in chunks of 16 kB. It maps a chunk from the system when a call
    overflows the last one, and unmaps it on return, so a loop whose calls cross that edge pays for
    both each time. This function's frame is made too large for such a chunk. It gets one of the
    next power of two in size, and the calls beneath it live in what is left over.
    """
    return function(*args, **kwargs)


call_with_room.__code__ = call_with_room.__code__.replace(co_stacksize=_FRAME_WORDS)


@contextmanager
def collection_paused() -> Iterator[None]:
    """Pause garbage collection, which would search all that is being made again and again."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
