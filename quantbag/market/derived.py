"""Working out once what depends only on the prices.

A user may edit their frames in place, so nothing is remembered of the ``Prices`` that they hold. A
study takes a private copy, which is *settled*: it never changes, and keeps what is derived from it
for every model, challenge and variant that follows.
"""

from collections import deque
from collections.abc import Callable, Hashable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

Value = TypeVar("Value")
Function = TypeVar("Function", bound=Callable[..., Any])

KEPT = 4
"""For each function, how many of the latest arguments keep their values."""
_STORE = "_derived"


def settle(private_copy: Value) -> Value:
    """Let prices that nobody will edit remember. Prices made from them do not."""
    vars(private_copy).setdefault(_STORE, {})
    return private_copy


def is_settled(prices: object) -> bool:
    return _STORE in vars(prices)


class Recent:
    """The values of the latest few arguments, which need only be comparable, not hashable."""

    def __init__(self, kept: int = KEPT) -> None:
        self._values: deque[tuple[object, Any]] = deque(maxlen=kept)

    def value_of(self, arguments: object, compute: Callable[[], Value]) -> Value:
        """Return ``compute()``, or what it gave before for equal ``arguments``."""
        for earlier_arguments, earlier_value in tuple(self._values):
            if earlier_arguments == arguments:
                return cast(Value, earlier_value)
        value = compute()
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        self._values.appendleft((arguments, value))
        return value


def recall(
    prices: object, name: Hashable, arguments: object, compute: Callable[[], Value]
) -> Value:
    """Return ``compute()``, or what it gave these prices under this name for equal arguments."""
    store: dict[Hashable, Recent] | None = vars(prices).get(_STORE)
    if store is None:
        return compute()
    if name not in store:
        store[name] = Recent()
    return store[name].value_of(arguments, compute)


def derived(function: Function) -> Function:
    """Remember a function whose first argument is the prices. Callers must not edit its value."""

    @wraps(function)
    def remembering(prices: object, *arguments: Any, **options: Any) -> Any:
        compute = partial(function, prices, *arguments, **options)
        return recall(prices, function.__qualname__, (arguments, options), compute)

    return cast(Function, remembering)
