"""A hash of each row of a frame, from which the prices' fingerprint is made."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def row_hashes(frame: pd.DataFrame) -> NDArray[np.uint64]:
    """Give what ``pd.util.hash_pandas_object`` does, without making a Series of every column.

    Registries hold fingerprints, so the constants, which are those of pandas, must never change.
    """
    of_index = pd.util.hash_pandas_object(frame.index).to_numpy()
    combined = np.full(len(frame), 0x345678, np.uint64)
    multiplier = 1_000_003
    for n_left, column in zip(range(frame.shape[1] + 1, 1, -1), frame.to_numpy().T, strict=True):
        combined ^= pd.util.hash_array(column)
        combined *= np.uint64(multiplier)
        multiplier += 82_520 + 2 * n_left
    combined ^= of_index
    combined *= np.uint64(multiplier)
    combined += np.uint64(97_531)
    return combined
