"""Combinatorial purged cross-validation, and its paths in a stress test."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import cross_val_score

import quantbag as qb
from quantbag.study.paths import path_backtests
from tests.studies import small_study
from tests.synthetic import random_prices


@pytest.mark.parametrize(
    ("n_rows", "n_groups", "n_test", "horizon", "embargo"), [(120, 6, 2, 1, 0), (203, 7, 3, 5, 3)]
)
def test_splits_and_paths_agree_with_skfolios(n_rows, n_groups, n_test, horizon, embargo):
    theirs = pytest.importorskip("skfolio.model_selection").CombinatorialPurgedCV(
        n_groups, n_test, horizon, embargo
    )
    ours, X = (
        qb.CombinatorialSplit(n_groups, n_test, horizon, embargo=embargo),
        np.zeros((n_rows, 1)),
    )
    for (train, test), (their_train, their_tests) in zip(
        ours.split(X), theirs.split(X), strict=True
    ):
        assert (train.tolist(), test.tolist()) == (
            their_train.tolist(),
            np.concatenate(their_tests).tolist(),
        )
    assert ours.paths.T.tolist() == theirs.recombined_paths.tolist()
    assert len(cross_val_score(DummyRegressor(), X, np.arange(n_rows), cv=ours)) == theirs.n_splits


@given(
    seed=st.integers(0, 999),
    n_groups=st.integers(4, 6),
    n_test=st.integers(1, 2),
    horizon=st.integers(1, 6),
    embargo=st.sampled_from([0, 2, 0.02]),
)
def test_no_training_label_overlaps_a_test_label_of_any_ticker(seed, horizon, **choices):
    rng = np.random.default_rng(seed)
    days = pd.bdate_range("2020", periods=150)
    own = {ticker: days[rng.random(150) > 0.15] for ticker in "ABC"}
    rows = pd.concat(
        pd.DataFrame({"time": bars[: -horizon - 1], "ticker": ticker, "exit": bars[horizon + 1 :]})
        for ticker, bars in own.items()
    ).sample(frac=1, random_state=seed)
    decided, exits = rows["time"].to_numpy(), rows["exit"].to_numpy()
    tested = np.zeros(len(rows))
    splitter = qb.CombinatorialSplit(horizon=horizon, **choices)
    for train, test in splitter.split(rows.set_index(["time", "ticker"])):
        assert not (
            (decided[train, None] < exits[test]) & (decided[test] < exits[train, None])
        ).any()
        tested[test] += 1
    assert (tested == len(splitter.paths)).all()


@pytest.mark.parametrize(
    "wrong", [{"n_test": 6}, {"horizon": 0}, {"embargo": -1}, {"horizon": 50}, {"n_groups": 61}]
)
def test_wrong_settings_get_a_message(wrong):
    with pytest.raises(qb.QuantbagError):
        list(qb.CombinatorialSplit(**wrong).split(np.zeros((60, 1))))


@pytest.mark.slow
def test_stress_trades_five_paths_over_the_studys_own_dates_and_none_is_a_trial(tmp_path):
    models = {"forest": {}, "linear": {}, "average": {}, "both": qb.Blend(["forest", "linear"])}
    study, prices = (
        small_study(models=models, horizon=2, folds=0),
        random_prices(220, 2, ragged=True),
    )
    result = study.stress(prices, seeds=0, shifts=0, shuffles=0)
    sharpes = result.stress.paths.pivot(index="path", columns="model", values="sharpe")
    assert sharpes.shape == (5, 4)
    assert (sharpes.nunique() > 1).all()
    assert result.stress.spread.loc[("linear", "paths"), "sharpe_max"] == sharpes["linear"].max()
    assert study.run(prices).evidence.trials == 4
    for path in path_backtests(result.run, None):
        assert np.array_equal(
            path.predictions["forest"].cells, result.backtest.predictions["forest"].cells
        )
    loaded = qb.load_result(result.save(tmp_path / "saved").parent)
    pd.testing.assert_frame_equal(loaded.stress.paths, result.stress.paths, check_dtype=False)


@pytest.mark.slow
def test_a_model_that_recalls_its_neighbours_learns_nothing_along_a_path():
    """Given the date, one neighbour would forecast a group's edges almost perfectly if overlapping
    labels were kept.
    """
    nearest = {"kind": "sklearn.neighbors:KNeighborsRegressor", "n_neighbors": 1}
    study = small_study(
        models={"m": nearest},
        lags=0,
        features=lambda p: p.close.notna().cumsum(),
        horizon=20,
        folds=0,
    )
    run = study.run(random_prices(260, 8), workspace=None).run
    for path in path_backtests(run, None):
        made = path.predictions["m"]
        assert np.nanmean((made.forecast - made.actual) ** 2) > np.nanvar(made.actual)
