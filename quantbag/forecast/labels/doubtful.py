"""Labels that span a move which may be a fault in the data."""

from dataclasses import replace

import numpy as np

from quantbag import timing
from quantbag.forecast.labels.outcomes import Labels
from quantbag.market import Prices
from quantbag.market.checks.jumps import LARGE, UNDONE_WITHIN
from quantbag.timing import Bools, Ints


def without_doubts(labels: Labels, prices: Prices) -> Labels:
    """Make unknown each label that spans a doubtful move."""
    if prices.doubts.empty:
        return labels
    rows = prices.index.get_indexer(prices.doubts["time"])
    columns = prices.close.columns.get_indexer(prices.doubts["ticker"])
    is_doubtful = _spanning(labels, rows, columns)
    return replace(
        labels,
        outcome=np.where(is_doubtful, np.nan, labels.outcome),
        end=np.where(is_doubtful, timing.NEVER, labels.end),
        known=np.where(is_doubtful, timing.NEVER, labels.known),
    )


def fit_to_learn(labels: Labels, prices: Prices) -> Labels:
    """Return the labels that a model may learn from: one false move can outweigh all the rest.

    Whether a large move is doubtful depends on the bars after it. So any label that spans one waits
    for those, and a fit cannot tell from its rows which way they went.
    """
    labels = without_doubts(labels, prices)
    close = prices.close.ffill().to_numpy()
    growth = close[1:] / close[:-1]
    rows, columns = np.nonzero((growth >= np.exp(LARGE)) | (growth <= np.exp(-LARGE)))
    if not len(rows):
        return labels
    waits = _spanning(labels, rows + 1, columns)
    known = labels.known.copy()
    known[waits] += UNDONE_WITHIN
    return replace(labels, known=known)


def _spanning(labels: Labels, rows: Ints, columns: Ints) -> Bools:
    """Flag the known labels that were decided before one of these cells, and end on or after it."""
    flags = np.zeros(labels.end.shape, bool)
    decisions = np.arange(len(flags))
    for column in np.unique(columns):
        moves = np.append(np.sort(rows[columns == column]), timing.NEVER)
        next_move = moves[moves.searchsorted(decisions, "right")]
        end = labels.end[:, column]
        flags[:, column] = (next_move <= end) & (end < timing.NEVER)
    return flags
