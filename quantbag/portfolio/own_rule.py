"""Running a user's rule: its answer is checked for shape, and for looking ahead."""

from dataclasses import replace

import numpy as np
import pandas as pd

from quantbag.errors import LookAheadError, QuantbagError, StudyError
from quantbag.market import Prices
from quantbag.portfolio.frames import aligned
from quantbag.portfolio.rules import Rule, Signals
from quantbag.settings import import_path

N_CUTS = 5


def checked(rule: Rule, prices: Prices) -> Rule:
    """``rule``, run again on signals cut at several rows: its weights up to each cut must not change."""
    name = import_path(rule)

    def up_to(signals: Signals, n_rows: int) -> pd.DataFrame:
        frames = {key: value.iloc[:n_rows] for key, value in vars(signals).items() if isinstance(value, pd.DataFrame)}
        try:
            answer = rule(replace(signals, **frames))
        except QuantbagError:
            raise
        except Exception as error:
            raise StudyError(
                f"The rule {name} failed on {n_rows:,} rows of signals with {type(error).__name__}: {error}. "
                "It must take a Signals, of any length, and return a DataFrame of weights."
            ) from error
        return aligned(prices, answer, f"weights of the rule {name}").reindex(signals.forecast.index[:n_rows])

    def run(signals: Signals) -> pd.DataFrame:
        whole = up_to(signals, len(signals.forecast))
        values = whole.to_numpy()
        for cut in _cuts(values):
            same = np.isclose(up_to(signals, cut + 1), values[: cut + 1], rtol=1e-9, atol=1e-12, equal_nan=True)
            if not same.all():
                row, column = np.argwhere(~same)[0]
                raise LookAheadError(
                    f"The rule {name} sees ahead: its weight for {whole.columns[column]} on "
                    f"{prices.stamp(whole.index[row])} changes when the signals after {prices.stamp(whole.index[cut])} "
                    "are removed. Use only earlier rows (rolling or expanding statistics), and seed any randomness."
                )
        return whole

    return run


def _cuts(weights: np.ndarray) -> list[int]:
    """Rows spread through time, and pairs of rows across a change of weights, since a rare peek shows only there."""
    changes = np.flatnonzero(np.diff(np.nan_to_num(weights), axis=0).any(axis=1))
    kinds = np.arange(len(weights) - 1), changes, changes + 1
    parts = (part for rows in kinds for part in np.array_split(rows, N_CUTS))
    return sorted({int(part[len(part) // 2]) for part in parts if len(part)})
