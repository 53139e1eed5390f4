"""The notes on a run: what a reader of its figures should know."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from quantbag.market import symptoms
from quantbag.portfolio.construction.limits import decisions_beyond
from quantbag.study import volatility
from quantbag.study.backtest import Backtest
from quantbag.study.spec import BENCHMARK
from quantbag.words import listed

if TYPE_CHECKING:
    from quantbag.study.run import Run


def notes_on(run: "Run") -> tuple[str, ...]:
    """The notes on the data, on the study, and on each model."""
    return (*_on_data(run), *_on_study(run), *_on_models(run.backtest))


def _on_data(run: "Run") -> Iterator[str]:
    prices = run.prices
    yield from prices.notes
    yield from run.market.outside.notes
    is_tested = prices.index >= run.backtest.index[0]
    tested_members = run.market.eligibility.member[is_tested].any(axis=0)
    never_decided = ~run.backtest.decided.any() & tested_members
    if never_decided.any():
        idle = listed(prices.close.columns[never_decided], 20)
        yield f"Never traded, having too few bars for any forecast: {idle}."
    if len(list(run.market.loaded.closing_groups())) > 1:
        yield (
            "The tickers close at different times, or some at an unknown time. Each decision "
            "sees a market that may close later as of the bar before."
        )
    n_tickers = prices.close.tail(5).count(axis=1)
    if n_tickers.max() > 2 * n_tickers.iloc[-1] + 20:
        yield (
            f"Only {n_tickers.iloc[-1]:,} tickers have the last bar, against {n_tickers.max():,} "
            "just before, so the newest signals rest on few. To leave that out, set end = "
            f"{prices.stamp(n_tickers.idxmax())}."
        )


def _on_study(run: "Run") -> Iterator[str]:
    spec = run.spec
    prices = run.prices
    start = prices.stamp(run.backtest.index[0])
    if run.resolved:
        settings = ", ".join(f"{key} = {json.dumps(value)}" for key, value in run.resolved.items())
        yield f"These defaults follow from the data: {settings}. Set any of them to pin it."
    is_one_ticker = isinstance(spec.benchmark, str) and not spec.follows_benchmark
    if is_one_ticker and set(run.backtest.benchmark.prices.tickers) < set(prices.tickers):
        yield (
            f"The benchmark {spec.benchmark} is traded too. List it under exclude if it should "
            "not be."
        )
    if isinstance(spec.holdout, float):
        yield (
            f"The hold-out starts on {start}. It is a share of the bars, so that date moves with "
            "the end."
        )
    has_no_volume = ~(prices.volume > 0).any().to_numpy() & symptoms.are_shares(prices)
    if has_no_volume.any() and (spec.costs.spread_bps is None or spec.costs.max_participation):
        yield (
            f"There is no volume for {listed(prices.close.columns[has_no_volume])}, so no order "
            "is capped, and only a clear bounce in the prices shows a spread."
        )
    if len(prices.doubts):
        yield (
            "Some price moves may be faults in the data. All of a model's figures are those with "
            "them or those without them, whichever ends lower; the challenges say what they were "
            "worth."
        )
    if len(run.volatility_scores):
        yield volatility.remark(run.volatility_scores)
    if run.attribution:
        yield f"The figures for the factors cover {run.attribution.span}."
    first_rows = run.forecasting.first_rows
    if len(set(first_rows.values())) > 1 and not spec.holdout:
        latest = max(first_rows, key=first_rows.__getitem__)
        yield (
            f"To be compared fairly, every model starts on {start}, with the first forecast of "
            f"{latest}."
        )


def _on_models(backtest: Backtest) -> Iterator[str]:
    """Each note once, after the names of the models that it concerns."""
    models_by_note: dict[str, list[str]] = defaultdict(list)
    for model, book in backtest.books.items():
        remarks = (_on_forecasts, _on_gaps, _on_lapses, _on_turnover)
        for note in chain(book.notes, *(remark(backtest, model) for remark in remarks)):
            models_by_note[note].append(model)
    for note in backtest.benchmark.notes:
        models_by_note[note].append(BENCHMARK)
    for note, models in models_by_note.items():
        yield f"{', '.join(models)}: {note}"


def _on_forecasts(backtest: Backtest, model: str) -> Iterator[str]:
    prediction = backtest.predictions[model]
    scale_matters = not backtest.positions[model].takes_any_scale
    lapsed = prediction.lapsed
    if scale_matters and prediction.labels.units.note:
        yield prediction.labels.units.note
    elif scale_matters and prediction.scores:
        n_cut = np.count_nonzero(np.abs(prediction.forecast) > 1)
        if n_cut:
            yield (
                f"Its values are positions, so {n_cut:,} beyond -1 or 1 were cut to that. "
                "top_k ranks."
            )
    elif lapsed is not None and lapsed[-1].sum() == len(pd.unique(prediction.column)):
        prices = prediction.prices
        last = prices.stamp(prices.index[prediction.row[-1]])
        yield f"Its forecasts end on {last}; then it is flat."


def _on_gaps(backtest: Backtest, model: str) -> Iterator[str]:
    """Say so if a formula seems to write NaN where it means no position."""
    prediction = backtest.predictions[model]
    is_held = prediction.is_selective and prediction.scores and prediction.lapsed is None
    if not is_held or len(prediction) == backtest.market.eligibility.has_bar.sum():
        return
    values = prediction.panel().to_numpy()
    has_entered = np.logical_or.accumulate(np.abs(values) > 0)
    has_gap = has_entered & np.isnan(values) & backtest.market.eligibility.forecastable()
    others_speak = (np.abs(values) > 0).any(axis=1, keepdims=True)
    if (has_gap & others_speak).any() and not (has_entered & (values <= 0)).any():
        yield (
            "NaN means hold, and its values never return to 0, so it closes no position. If NaN "
            "was meant as none, end the formula with .fillna(0)."
        )


def _on_lapses(backtest: Backtest, model: str) -> Iterator[str]:
    """Say so if forecasts of rare events put the whole account in a few tickers."""
    prediction = backtest.predictions[model]
    kind = backtest.positions[model].kind
    if prediction.lapsed is None or kind.any_scale or kind.optimises:
        return
    has_spoken = np.bincount(prediction.row, minlength=len(prediction.lapsed)) > 0
    is_left_out = prediction.lapsed & backtest.market.eligibility.trading
    if np.count_nonzero(is_left_out[has_spoken]) > len(prediction):
        yield (
            "Most tickers have no forecast on a date, so the others share the whole account. If a "
            "missing forecast means no event, give 0, and each ticker keeps its own share."
        )


def _on_turnover(backtest: Backtest, model: str) -> Iterator[str]:
    limit = backtest.positions[model].max_turnover
    n_beyond = decisions_beyond(backtest.books[model].weights, limit) if limit else 0
    if n_beyond:
        yield (
            f"max_turnover gave way on {n_beyond:,} of its decisions, to sell tickers that had "
            "left or to keep the other limits."
        )
