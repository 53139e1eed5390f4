"""Rank ICs that an earlier save worked out, by a hash of the forecasts and returns behind each.

A night changes only the last few dates, and to hash a date's values is quicker than to sort them.
"""

import numpy as np

from quantbag.forecast.features.hashing import Hashes, mix
from quantbag.timing import Floats, Ints
from quantbag.workspace.fingerprint.digest import code_version

FORMAT = 1
_RECORD = np.dtype([("key", "<u8"), ("ic", "<f8")])


class KnownICs:
    """Those in ``saved``, which ``to_bytes`` gave, and those that are noted for the next save."""

    def __init__(self, saved: bytes = b"") -> None:
        self._earlier = np.frombuffer(saved, _RECORD)
        self._noted = [np.zeros(0, _RECORD)]

    @staticmethod
    def recipe() -> bytes:
        """What must be the same for saved ones to serve: their layout, and the code."""
        return f"{FORMAT} {code_version('evidence')}".encode()

    def look_up(self, keys: Hashes) -> tuple[Floats, Ints]:
        """Return the IC of each key, and the places of those that are not known."""
        earlier = self._earlier
        if not len(earlier):
            return np.full(len(keys), np.nan), np.arange(len(keys))
        nearest = earlier[np.minimum(earlier["key"].searchsorted(keys), len(earlier) - 1)]
        return nearest["ic"].copy(), np.flatnonzero(nearest["key"] != keys)

    def note(self, keys: Hashes, ics: Floats) -> None:
        records = np.empty(len(keys), _RECORD)
        records["key"] = keys
        records["ic"] = ics
        self._noted.append(records)

    def to_bytes(self) -> bytes:
        records = np.concatenate(self._noted)
        _, firsts = np.unique(records["key"], return_index=True)
        return records[firsts].tobytes()


def date_hashes(panel: Floats, salt: int) -> Hashes:
    """Hash each row of a date x ticker panel. The sum for panels of different ``salt`` is a key."""
    n_tickers = panel.shape[1]
    of_tickers = mix(np.zeros(n_tickers, np.uint64), salt, np.arange(n_tickers))
    if panel.flags.c_contiguous:
        return np.asarray(mix(np.tile(of_tickers, (len(panel), 1)), panel).sum(axis=1))
    return np.asarray(mix(of_tickers[:, None].repeat(len(panel), axis=1), panel.T).sum(axis=0))
