"""The fit cache, as a study uses it."""

import sqlite3
import sys
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from joblib import parallel_config
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_info, threadpool_limits

import quantbag as qb
from quantbag.study.execution import fitting
from quantbag.workspace.fits import FitCache
from tests.studies import assert_no_look_ahead, small_study
from tests.synthetic import random_bars, random_prices

PRICES = random_prices(240, 2)
TABLES = ("predictions", "curves", "weights", "equity", "trades", "importances", "tuning")


def assert_same_tables(ours, theirs):
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(ours, name), getattr(theirs, name), check_exact=True)


@pytest.mark.slow
def test_cold_warm_uncached_and_threaded_runs_are_identical():
    study = small_study()
    cold, warm = study.run(PRICES), study.run(PRICES)
    assert (cold.fits.computed, cold.fits.reused, warm.fits.computed, warm.fits.reused) == (
        36,
        0,
        0,
        36,
    )
    assert_same_tables(cold, warm)
    assert_same_tables(cold, study.replace(jobs=2).run(PRICES, workspace=None))


@pytest.mark.slow
def test_a_new_bar_needs_a_fit_only_when_a_refit_is_due_or_the_model_is_not_ours():
    study = small_study(
        models=[{"kind": "forest", "max_depth": [1, 2]}, "adaboost", Ridge()], folds=0
    )
    study.run(PRICES.head(217))
    assert [study.run(PRICES.head(n)).fits.computed for n in (218, 220, 221, 222)] == [2, 2, 6, 2]
    assert_same_tables(study.run(PRICES), study.run(PRICES, workspace=None))


def test_costs_and_positions_need_no_fit_and_a_seed_or_a_revised_bar_does():
    study = small_study(models=["forest"], folds=0)
    study.run(PRICES)
    assert (
        study.replace(costs={"trade_bps": 9}, positions={"rule": "long_only"})
        .run(PRICES)
        .fits.computed
        == 0
    )
    assert study.replace(seed=1).run(PRICES).fits.computed == 8
    factor = np.ones(PRICES.close.shape)
    factor[190, 0] = 1.01
    revised = PRICES.map(lambda frame: frame * factor)
    assert_same_tables(study.run(revised), study.run(revised, workspace=None))


def test_an_interrupted_study_resumes():
    def interrupt(done, total):
        if done == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        small_study().run(PRICES, progress=interrupt)
    assert small_study().run(PRICES).fits.reused == 10


def test_an_edit_to_a_helper_of_a_model_or_to_a_feature_is_never_served_a_stale_fit(
    tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "own_model.py").write_text(
        "import own_helper\nfrom sklearn.linear_model import Ridge\nclass Mine(Ridge):\n    def "
        "predict(self, X):\n        return own_helper.shift(super().predict(X))\n"
    )

    def run(shift, window, comment=""):
        (tmp_path / "own_helper.py").write_text(
            f"{comment}\ndef shift(x):\n    return x + {shift}\n"
        )
        for name in ("own_model", "own_helper"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        study = small_study(
            models=["own_model:Mine"], features=[lambda prices: prices.close.pct_change(window)]
        )
        return study.run(PRICES)

    first, commented, edited = run(0, 9), run(0, 9, "# a comment\n"), run(1, 9)
    assert (commented.fits.computed, commented.evidence.trials) == (0, 1)
    assert (edited.fits.reused, edited.evidence.trials) == (0, 2)
    np.testing.assert_allclose(edited.predictions["forecast"], first.predictions["forecast"] + 1)
    refeatured = run(1, 8)
    assert (refeatured.fits.reused, refeatured.evidence.trials) == (0, 3)


@pytest.mark.slow
def test_a_corrupt_entry_a_corrupt_file_and_a_deleted_cache_cost_only_time(workspace):
    study, path = small_study(), workspace / "data" / "fits.sqlite"
    first = study.run(PRICES)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(
            "UPDATE fits SET arrays = zeroblob(length(arrays)) WHERE rowid = (SELECT max(rowid) "
            "FROM fits)"
        )
    assert study.run(PRICES).fits.computed == 1
    for damage in (
        lambda: path.write_bytes(path.read_bytes()[:9000]),
        lambda: path.write_text("junk" * 99),
        path.unlink,
    ):
        damage()
        assert_same_tables(study.run(PRICES), first)
        assert study.run(PRICES).fits.computed == 0


def test_a_cache_from_a_newer_release_is_refused_untouched(workspace):
    small_study().run(PRICES)
    with closing(sqlite3.connect(path := workspace / "data" / "fits.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    with pytest.raises(qb.QuantbagError, match="format 2"):
        small_study().run(PRICES)
    assert path.read_bytes() == before


def test_past_its_bound_the_cache_drops_what_was_unused_for_longest(tmp_path):
    for number in range(30):
        with closing(FitCache(tmp_path, 1_000_000)) as cache:
            cache.put(bytes([number]), {"x": np.full(10_000, float(number))})
            cache.get(bytes([0]))
    assert (tmp_path / "data" / "fits.sqlite").stat().st_size <= 1_000_000
    with closing(FitCache(tmp_path, 1_000_000)) as cache:
        assert [cache.get(bytes([number])) is not None for number in (0, 1, 29)] == [
            True,
            False,
            True,
        ]


def test_a_run_to_the_end_of_a_block_that_a_longer_run_has_cached_still_draws_its_tree():
    study = small_study(models=["forest"], folds=0)
    study.run(PRICES)
    cached, afresh = study.run(PRICES.head(220)), study.run(PRICES.head(220), workspace=None)
    pd.testing.assert_frame_equal(cached.table("trees"), afresh.table("trees"))


def test_unlabelled_rows_from_before_the_window_stop_no_refit():
    rows = np.arange(900)
    halting = random_bars(900)[(rows % 100 < 70) | (rows >= 600)]
    prices = qb.Prices.from_bars({"A": random_bars(900, 1), "B": halting})
    result = small_study(models=["linear"], folds=0, horizon=21, window=120).run(
        prices, workspace=None
    )
    assert result.predictions.query("ticker == 'B'")["time"].max() == prices.index[-1]


def test_a_label_that_starts_late_is_first_fitted_once_it_has_values():
    def label(prices):
        return (prices.close.shift(-1) / prices.close - 1).where(
            prices.close.notna().cumsum() > 150
        )

    study = small_study(models=["forest"], folds=0, target=qb.Label(label, horizon=1))
    assert study.run(PRICES, workspace=None).predictions["time"].min() == PRICES.index[180]
    assert_no_look_ahead(study, PRICES, 200)


def test_a_model_that_cannot_be_timed_on_a_few_dates_is_still_fitted(monkeypatch):
    monkeypatch.setattr(fitting, "PROBE_FROM_ROWS", 0)
    monkeypatch.setattr(fitting, "PROBE_ROWS", 10)
    model = GradientBoostingRegressor(n_estimators=3, n_iter_no_change=2)
    assert (
        small_study(models=[model], pooled=True, horizon=21, folds=0)
        .run(PRICES, workspace=None)
        .fits.computed
        == 4
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_a_linear_fit_has_the_same_bits_on_workers_whose_blas_has_several_threads():
    prices = random_prices(310, 60)
    study = small_study(
        models=["linear"],
        pooled=True,
        features=["alpha158"],
        folds=0,
        min_train=280,
        refit_every=15,
    )

    def run(jobs):
        return study.replace(jobs=jobs).run(prices, workspace=None).predictions["forecast"].tolist()

    with threadpool_limits(2):
        before, alone = threadpool_info(), run(1)
        with parallel_config("loky", inner_max_num_threads=2):
            assert run(2) == alone
        local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
        with (
            Client(processes=False, n_workers=1, threads_per_worker=2, **local),
            parallel_config("dask"),
        ):
            assert run(2) == alone
        assert threadpool_info() == before
