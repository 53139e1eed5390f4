import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

import quantbag as qb
from quantbag.forecast import Split, WalkForward, build_dataset, make_labels
from quantbag.forecast.features.resolution import Feature
from quantbag.forecast.fitting.splits import Span
from quantbag.market import MarketData
from tests.synthetic import random_prices


def test_it_equals_scikit_learns_splitter_with_the_gap_worked_out_by_hand():
    X = np.zeros((120, 1))
    theirs = TimeSeriesSplit(5, gap=3).split(X)
    for (train, test), (their_train, their_test) in zip(
        qb.PurgedSplit(5, horizon=3).split(X), theirs, strict=True
    ):
        assert (train.tolist(), test.tolist()) == (their_train.tolist(), their_test.tolist())


def test_with_same_close_fills_at_horizon_3_a_test_from_bar_6_trains_up_to_bar_3():
    ((train, test),) = qb.PurgedSplit(1, horizon=3, fill="same_close", min_train=6).split(
        np.zeros((10, 1))
    )
    assert (train[-1], test[0]) == (3, 6)


@given(seed=st.integers(0, 99), horizon=st.integers(1, 8), window=st.none() | st.integers(20, 50))
def test_no_date_or_label_is_on_both_sides_of_a_fold_of_three_ragged_tickers(seed, horizon, window):
    rows = (
        random_prices(150, 3, seed, ragged=True)
        .close.stack()
        .dropna()
        .to_frame()
        .sample(frac=1, random_state=seed)
    )
    times = pd.Series(rows.index.get_level_values("time"), index=rows.index)
    exits = times.sort_index().groupby("ticker").shift(-horizon - 1).reindex(rows.index)
    for train, test in qb.PurgedSplit(3, horizon=horizon, window=window).split(rows):
        assert times.iloc[train].max() < times.iloc[test].min()
        assert (exits.iloc[train] <= times.iloc[test].min()).all()
        assert times.iloc[train].nunique() <= (window or 150)


def test_it_drives_a_grid_search_by_groups():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    search = GridSearchCV(Ridge(), {"alpha": [1, 1e6]}, cv=qb.PurgedSplit(3))
    assert search.fit(X, X[:, 0], groups=np.arange(300) // 3).best_params_ == {"alpha": 1}


def test_too_few_dates_are_refused():
    with pytest.raises(qb.QuantbagError, match="4 dates are too few"):
        list(qb.PurgedSplit(5).split(np.zeros((4, 1))))


def test_folds_begin_and_end_on_refit_dates_and_move_only_when_one_is_due():
    def folds(n_bars):
        return [
            fold.test[0]
            for fold in WalkForward(n_bars, first=100, every=10, window=None, n_folds=2).folds
        ]

    assert folds(141) == folds(150) == [(100, 120), (120, 140)]
    assert folds(151) == [(100, 130), (130, 150)]
    assert folds(105) == [(100, 105)]


def test_a_split_may_train_on_both_sides_of_its_test_rows_and_purges_each_span():
    prices = random_prices(40)
    labels = make_labels(prices, "return", 2, "next_open")
    data = build_dataset([Feature(kind="lag", windows=1)], labels, MarketData(prices, prices))
    split = Split(train=(Span(0, 10), Span(25, 40)), test=(Span(10, 20),))
    assert split.training_rows(data).row.tolist() == [*range(1, 8), *range(25, 37)]
    assert split.test_rows(data).row.tolist() == list(range(10, 20))
    assert split.scored_rows(data).row.tolist() == list(range(10, 18))
