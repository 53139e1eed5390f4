"""The first terms of a cosine transform, at the same speed for any number of values.

A whole transform takes five times as long where its length has a large prime factor, and a test
reads only a few hundredths of it. The chirp z-transform gives just those terms, as a convolution
that may be padded to any convenient length.

References
----------
Rabiner, Schafer and Rader (1969), "The chirp z-transform algorithm".
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import fft, ifft, next_fast_len

from quantbag.timing import Floats, Ints

Complex = NDArray[np.complex128]


class _Chirps(NamedTuple):
    """What the values are multiplied by, convolved with (as a spectrum), and multiplied by."""

    before: Complex
    spectrum: Complex
    after: Complex


def slowest_cosines(values: Floats, count: int) -> Floats:
    """Terms 1 to ``count`` of ``scipy.fft.dct(values, norm="ortho")``."""
    n = len(values)
    chirps = _chirps(n, count)
    # A cosine is alike on both halves, up to its sign, so they go as real and imaginary parts.
    n_folded = len(chirps.before)
    folded = np.zeros(len(chirps.spectrum), complex)
    folded.real[:n_folded] = values[:n_folded]
    folded.imag[: n // 2] = values[: n_folded - 1 : -1]
    folded[:n_folded] *= chirps.before
    spectrum = fft(folded, overwrite_x=True)
    spectrum *= chirps.spectrum
    convolved = ifft(spectrum, overwrite_x=True)
    waves = convolved[n_folded - 1 : n_folded + 2 * count] * chirps.after
    # Those have the frequencies from -count to count, and each opposite pair makes a cosine.
    halves = waves[count + 1 :] + waves[count - 1 :: -1]
    halves.imag[::2] *= -1
    return np.asarray(halves.real + halves.imag)


@lru_cache(maxsize=16)
def _chirps(n: int, count: int) -> _Chirps:
    """Split the angle of value i at frequency k, pi k (2i + 1) / 2n, into three.

    That is by 2ik = i² + k² - (k - i)², which makes the sum over i a convolution.
    """

    def turned(steps: Ints) -> Complex:
        return np.asarray(np.exp(steps % (4 * n) * (0.5j * np.pi / n)))

    n_folded = (n + 1) // 2
    frequencies = np.arange(-count, count + 1)
    chirp = turned(np.arange(n_folded + count) ** 2)
    differences = np.arange(1 - n_folded - count, count + 1)
    length = 64 * next_fast_len(math.ceil(len(differences) / 64))  # Factors of 2 are the quickest.
    return _Chirps(
        before=chirp[:n_folded],
        spectrum=fft(chirp[abs(differences)].conj(), length),
        after=turned(frequencies**2 + frequencies) / np.sqrt(2 * n),
    )
