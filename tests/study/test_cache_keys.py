"""The fit cache's keys, which are made from the prices, against the rows that each fit reads."""

from dataclasses import replace

import numpy as np
import pytest

import quantbag as qb
from quantbag.forecast.features.source import FeatureSource
from quantbag.market import MarketData, Prices
from quantbag.market.listings import listing_for
from quantbag.study import forecasting
from quantbag.study.execution.cache_keys import CacheKeys
from quantbag.workspace.fits import FitCache
from tests.studies import small_study
from tests.study.test_fitting import assert_same_tables
from tests.synthetic import random_bars

FEATURES = ["rsi", "relative_volume", "to_high", {"kind": "gap", "rank": True}, "calendar"]


def bars_with_a_halt():
    bars = {name: random_bars(260, seed) for seed, name in enumerate("ABC")}
    bars["B"] = bars["B"].drop(bars["B"].index[145:158])
    return bars


def keys_and_contents(bars, facts=None, **settings):
    """For each job: its two keys, and the bytes of the rows that they stand for."""
    spec = small_study(**{"models": ["forest"], "features": FEATURES, "horizon": 3} | settings)
    prices = replace(Prices.from_bars(bars), **facts or {})
    market = MarketData(prices, prices)
    (model,) = spec.models
    labels = forecasting.make_labels(spec, market)
    rows = forecasting.GroupedRows.of(
        spec, market, labels, spec.features_of(model), FitCache(None, 0)
    )
    keys = CacheKeys(rows.datasets)
    found = {}
    for job in rows.plan(spec, market, {model.name: forecasting._learner(spec, model)}):
        train = job.train(rows.datasets[job.group])
        test = job.test(rows.datasets[job.group])
        contents = (train.X.tobytes() + train.y.tobytes(), test.X.tobytes())
        found[job.group, job.split.first_test_row, job.fold] = (keys.of(job), contents)
    return found


@pytest.mark.parametrize("settings", [{"pooled": True}, {"window": 60}], ids=str)
def test_a_changed_price_changes_the_key_of_every_fit_that_it_reaches(settings):
    before = keys_and_contents(bars_with_a_halt(), **settings)
    rng = np.random.default_rng(0)
    n_reached = 0
    for field in ["open", "high", "close", "volume"] * 3:
        bars = bars_with_a_halt()
        edited = bars[rng.choice(list(bars))]
        time = edited.index[rng.integers(len(edited))]
        edited.loc[time, field] *= 2 if field == "volume" else 1.001
        for job, (keys, contents) in keys_and_contents(bars, **settings).items():
            old_keys, old_contents = before[job]
            for part in range(2):
                if contents[part] != old_contents[part]:
                    n_reached += 1
                    assert keys[part] != old_keys[part], (field, time, job)
    assert n_reached > 20


@pytest.mark.parametrize("fact", ["members", "groups", "listings"])
def test_what_decides_a_tickers_peers_is_in_its_keys(fact):
    bars = bars_with_a_halt()
    zeros = Prices.from_bars(bars).close.fillna(0) * 0
    one_cell = zeros.copy()
    one_cell.iloc[50, 0] = 1
    london = listing_for("A", "Europe/London")
    listings = dict.fromkeys(bars, listing_for("A", "America/New_York"))
    facts = {
        "members": zeros == 0,
        "groups": zeros,
        "group_names": ("x", "y"),
        "listings": listings,
    }
    changes = {"members": one_cell == 0, "groups": one_cell, "listings": listings | {"C": london}}
    features = [{"kind": "gap", "group": "mean"}]
    before = keys_and_contents(bars, facts, features=features, folds=0)
    after = keys_and_contents(bars, facts | {fact: changes[fact]}, features=features, folds=0)
    reached = [job for job in before if job[0] == "C" and before[job][1][0] != after[job][1][0]]
    assert reached
    assert all(before[job][0][0] != after[job][0][0] for job in reached)


def test_later_bars_and_unread_fields_change_no_key():
    bars = bars_with_a_halt()
    whole = keys_and_contents(bars, pooled=True, folds=0)
    for end in (150, 152, 160, 230):
        last = bars["A"].index[end]
        shorter = {name: own.loc[:last] for name, own in bars.items()}
        for job, (keys, _) in keys_and_contents(shorter, pooled=True, folds=0).items():
            assert keys[0] == whole[job][0][0]
    other_lows = {name: own.assign(low=own["low"] * 0.99) for name, own in bars.items()}
    assert keys_and_contents(other_lows, pooled=True, folds=0) == whole


def test_a_ticker_that_is_fitted_alone_keeps_its_keys_when_another_joins():
    bars = bars_with_a_halt()
    alone = keys_and_contents({"C": bars["C"]}, features=["rsi"])
    among_others = keys_and_contents(bars, features=["rsi"])
    assert alone == {job: among_others[job] for job in alone}


@pytest.mark.slow
def test_cached_fits_need_no_features_and_a_new_bar_only_the_latest(workspace, monkeypatch):
    prices = Prices.from_bars(bars_with_a_halt())
    study = small_study(models=["forest"], features=FEATURES, pooled=True)
    study.run(prices.head(259), workspace=workspace)
    first_rows = []
    compute = FeatureSource.rows

    def recorded(source, tickers, first_row, comparisons):
        first_rows.append(first_row)
        return compute(source, tickers, first_row, comparisons)

    monkeypatch.setattr(FeatureSource, "rows", recorded)
    study.replace(positions=qb.Positions(rule="long_only")).run(
        prices.head(259), workspace=workspace
    )
    assert not first_rows
    extended = study.run(prices, workspace=workspace)
    assert extended.fits.computed == 0
    assert first_rows == [259]
    assert_same_tables(extended, study.run(prices, workspace=None))


def revised(bars):
    bars["A"].iloc[255, :4] *= 1.001


def made_known_late(bars):
    bars["C"] = bars["C"].drop(bars["C"].index[258])


def not_yet_listed(bars):
    bars["C"] = bars["C"].iloc[259:]


@pytest.mark.parametrize("change", [revised, made_known_late, not_yet_listed])
def test_yesterdays_forecasts_stand_only_if_their_inputs_do(change, workspace):
    study = small_study(models=["forest"], features=FEATURES, pooled=True, folds=0, min_train=240)
    yesterday = bars_with_a_halt()
    change(yesterday)
    study.run(Prices.from_bars(yesterday).head(259), workspace=workspace)
    today = Prices.from_bars(bars_with_a_halt())
    assert_same_tables(study.run(today, workspace=workspace), study.run(today, workspace=None))


def test_a_new_bar_that_lacks_a_feature_needs_no_earlier_one(workspace, monkeypatch):
    study = small_study(models=["forest"], features=FEATURES, pooled=True, folds=0, min_train=240)
    bars = bars_with_a_halt()
    for table in bars.values():
        table.loc[table.index[-1], "volume"] = 0
    prices = Prices.from_bars(bars)
    afresh = study.run(prices, workspace=None)
    study.run(prices.head(259), workspace=workspace)
    monkeypatch.setattr(FeatureSource, "lacks_values", None)
    assert_same_tables(study.run(prices, workspace=workspace), afresh)
