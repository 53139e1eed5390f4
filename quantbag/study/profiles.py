"""What a study tells the diagnosis: how each model traded, and whether it beat its rivals."""

import numpy as np
import pandas as pd

from quantbag.evidence import Trial
from quantbag.evidence.diagnosis import Profile
from quantbag.evidence.means import mean_test
from quantbag.forecast import Prediction
from quantbag.forecast.labels.trading import signal_of
from quantbag.portfolio import Book, Positions, one_way_cost
from quantbag.portfolio.costs import BASIS_POINT
from quantbag.study.backtest import Backtest
from quantbag.study.readings import trial_of
from quantbag.study.run import Run
from quantbag.timing import years_spanned

CLEAR_T = 2
"""A model beats a rival where the t of their difference in squared errors is beyond this."""
FEWEST_TO_RANK = 3
FIRST_SMOOTHING = 2
FIRST_REBALANCE = 5


def profile_of(backtest: Backtest, model: str) -> Profile:
    """Describe how a model traded."""
    book = backtest.books[model]
    prediction = backtest.predictions[model]
    positions = backtest.positions[model]
    return Profile(
        gross=gross_trial(backtest, model),
        turnover=book.yearly_turnover,
        break_even_bps=book.break_even_bps,
        years=years_spanned(backtest.index),
        cheaper_book=_cheaper_book(book, prediction, positions),
        better_use=_better_use(backtest, model),
    )


def gross_trial(backtest: Backtest, model: str) -> Trial:
    """A model's returns before costs.

    Its comparator is free of costs too, or a model that merely follows it would seem to gain.
    """
    curves = backtest.books[model].gross_curve, backtest.comparators[model].gross_curve
    horizon = backtest.predictions[model].labels.horizon
    return trial_of(model, *curves, horizon, backtest.fill)


def _cheaper_book(book: Book, prediction: Prediction, positions: Positions) -> str:
    """Name a change that would cut the largest of a book's costs."""
    largest = book.costs_by_kind.drop("interest").idxmax()
    if largest == "borrow":
        return "a book with fewer shorts, since borrowing them costs most"
    if largest == "financing":
        return "less leverage, since financing costs most"
    if largest == "impact":
        return "less cash or a slower book, since market impact costs most"
    has_futures = (book.prices.instruments["kind"] == "future").any()
    if has_futures and not {"trade_bps", "per_share"} & book.terms.model_fields_set:
        return "your real costs, as per_share and trade_bps: the default is dear for futures"
    horizon = prediction.labels.horizon
    smoothing = 2 * positions.smoothing if positions.smoothing else max(FIRST_SMOOTHING, horizon)
    less_often = "a longer horizon"
    if prediction.is_selective:  # A formula's values, or a vendor's, do not follow the horizon.
        less_often = f"rebalance_every = {max(2 * _bars_between_trades(book), FIRST_REBALANCE)}"
    return f"a slower book, with smoothing = {smoothing:g} or {less_often}"


def _bars_between_trades(book: Book) -> int:
    """The usual number of bars from one decision to the next."""
    gaps = np.diff(np.flatnonzero(book.weights.notna().any(axis=1)))
    return round(np.median(gaps)) if len(gaps) else len(book.weights)


def _better_use(backtest: Backtest, model: str) -> str:
    """Name a rule or a horizon that would put a model's skill to use."""
    prediction = backtest.predictions[model]
    positions = backtest.positions[model]
    if prediction.labels.units.is_risk:
        return "it as the volatility_model of another study, since it forecasts risk and not return"
    if not prediction.labels.units.gives_returns:
        return "a rule of your own that turns this label into positions, or a label of returns"
    horizon = prediction.labels.horizon
    if positions.rebalance_every and _bars_between_trades(backtest.books[model]) > horizon:
        return f"rebalance_every = {horizon}, before the forecasts go stale"
    longer = f"a horizon above {horizon}"
    if prediction.is_selective:
        longer = "a signal that lasts longer"
    size, cost = _forecast_and_cost_bps(backtest, model)
    if size < cost:  # Any rule that traded these forecasts more would only pay more.
        return f"{longer}: its forecasts vary by {size:,.1f} bp, and a trade costs {cost:,.1f} bp"
    is_panel = len(prediction.prices.tickers) >= FEWEST_TO_RANK
    if is_panel and positions.rule != "rank":
        return f'rule = "rank", which holds every ticker by its rank, or {longer}'
    if is_panel and positions.weighting != "inverse_volatility":
        return f'weighting = "inverse_volatility", so that no wild ticker drowns it, or {longer}'
    if is_panel or prediction.scores or positions.rule in ("sized", "proportional"):
        return f"{longer}, or more tickers to spread the bet over"
    return f'rule = "sized", which sizes each position by its forecast, or {longer}'


def _forecast_and_cost_bps(backtest: Backtest, model: str) -> tuple[float, float]:
    """The standard deviation of a model's expected returns, and the median cost of trading them.

    Both are NaN where its values are only scores.
    """
    prediction = backtest.predictions[model]
    cost = np.asarray(one_way_cost(backtest.market.traded, backtest.costs))
    signal = signal_of(prediction, backtest.positions[model], cost)
    known = np.isfinite(signal.values)
    if signal.scores or not known.any():
        return np.nan, np.nan
    size = signal.values[known].std()
    usual_cost = np.median(np.broadcast_to(cost, known.shape)[known])
    return float(size / BASIS_POINT), float(usual_cost / BASIS_POINT)


def against_rivals(run: Run) -> str:
    """Say whether the best forecasts of a label that is no return beat their rivals; else ""."""
    scores = run.volatility_scores
    if len(scores):
        models = scores[scores["model"].isin(list(run.backtest.predictions))].drop_duplicates(
            "model"
        )
        best = models.sort_values("mse").iloc[0]
        return (
            f"As a forecast of volatility, {best['model']} {_outcome(best['har_t'])} HAR "
            f"({_figures(best['r2_har'], best['har_t'])}), and its R² over EWMA is "
            f"{best['r2_ewma']:+.1%}."
        )
    against_mean = {
        model: _against_training_mean(run.backtest.scored(model))
        for model, prediction in run.backtest.predictions.items()
        if not prediction.labels.units.gives_returns and not prediction.scores
    }
    against_mean = {model: test for model, test in against_mean.items() if pd.notna(test[0])}
    if not against_mean:
        return ""
    model = max(against_mean, key=against_mean.__getitem__)
    r2, t = against_mean[model]
    return (
        f"As a forecast of the label, {model} {_outcome(t)} the training mean ({_figures(r2, t)})."
    )


def _against_training_mean(prediction: Prediction) -> tuple[float, float]:
    """The out-of-sample R², and Diebold and Mariano's t for the squared error saved."""
    errors = pd.DataFrame(
        {
            "model": (prediction.forecast - prediction.actual) ** 2,
            "mean": (prediction.baseline - prediction.actual) ** 2,
        },
        index=prediction.row,
    ).dropna()
    saved = (errors["mean"] - errors["model"]).groupby(level=0).mean()
    r2 = 1 - errors["model"].mean() / (errors["mean"].mean() or float("nan"))
    return r2, mean_test(saved.to_numpy(), prediction.labels.horizon).t


def _outcome(t: float) -> str:
    if t >= CLEAR_T:
        return "beats"
    return "loses to" if t <= -CLEAR_T else "cannot be told from"


def _figures(r2: float, t: float) -> str:
    return f"R² {r2:+.1%}" if pd.isna(t) else f"R² {r2:+.1%}, t {t:.1f}"
