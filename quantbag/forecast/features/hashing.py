"""A 64-bit hash for each row, by which the fit cache knows a row without computing its features.

Hashes of rows are added up to stand for a set of rows. They guard against accidents, not forgery.

References
----------
Steele, Lea and Flood (2014), "Fast splittable pseudorandom number generators".
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from quantbag.jit import kernel

Hashes = NDArray[np.uint64]

_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST_FACTOR = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_FACTOR = np.uint64(0x94D049BB133111EB)
_ALL_BUT_SIGN = np.uint64(0x7FFFFFFFFFFFFFFF)
_INFINITY = np.uint64(0x7FF0000000000000)


def mix(hashes: Hashes, *arrays: ArrayLike | None) -> Hashes:
    """Mix arrays of numbers into C-ordered ``hashes``, cell by cell and in place.

    A change to one number always changes its cell's hash. All NaNs count alike.
    """
    for array in arrays:
        if array is not None:
            numbers = np.broadcast_to(array, hashes.shape)
            bits = np.ascontiguousarray(numbers, np.float64).view(np.uint64).ravel()
            bits.flags.writeable = False  # Numba would compile for each of the two kinds.
            _mix(hashes.reshape(-1), bits)
    return hashes


@kernel
def _mix(hashes: Hashes, numbers: Hashes) -> None:
    """Pass each hash and the bits of its number through SplitMix64's output function."""
    for cell in range(len(hashes)):
        bits = numbers[cell]
        if (bits & _ALL_BUT_SIGN) > _INFINITY:
            bits = _ALL_BUT_SIGN
        mixed = (hashes[cell] + _STEP) ^ bits
        mixed = (mixed ^ (mixed >> np.uint64(30))) * _FIRST_FACTOR
        mixed = (mixed ^ (mixed >> np.uint64(27))) * _SECOND_FACTOR
        hashes[cell] = mixed ^ (mixed >> np.uint64(31))
