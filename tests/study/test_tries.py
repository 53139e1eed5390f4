"""What counts as a trial, as a look, and as the same strategy."""

import importlib
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import quantbag as qb
from quantbag.study import find_market_data, run_study
from quantbag.workspace.fingerprint import digest
from quantbag.workspace.fingerprint.strategy import strategy_digest
from quantbag.workspace.registry import Registry
from tests.synthetic import random_prices

FIXTURES = Path(__file__).parents[1] / "fixtures"
PRICES = random_prices(400, 2)


def trend(prices, bars=10):
    return np.sign(prices.close.pct_change(bars))


def rule(bars, **settings):
    return qb.Study(models={"trend": {"kind": qb.Formula(trend), "bars": bars}}, **settings)


def counts(result):
    return result.evidence.trials, result.evidence.look


@pytest.mark.slow
def test_new_trials_and_newer_bars_are_looks_and_a_repeat_is_not():
    tries = [(5, 380), (5, 380), (6, 380), (6, 390), (6, 390), (5, 380), (5, 400)]
    found = [counts(rule(bars).run(PRICES.head(end))) for bars, end in tries]
    assert found == [(1, 1), (1, 1), (2, 2), (2, 3), (2, 3), (2, 1), (2, 4)]
    assert "look 5" in rule(5).run(PRICES.head(380)).evidence.next_try


def test_a_sweep_is_one_look_and_its_best_variant_meets_the_same_bar_alone():
    rule(3).run(PRICES)
    sweep = rule(5).sweep(PRICES, costs__trade_bps=[1, 2], positions__rebalance_every=[1, 2, 7])
    assert [counts(result) for result in sweep.results] == [(7, 2)] * 6
    alone = rule(5, costs={"trade_bps": 1}, positions={"rebalance_every": 2}).run(PRICES)
    assert counts(alone) == (7, 2)
    assert alone.evidence.level == pytest.approx(sweep.results[1].evidence.level)


def test_with_no_workspace_a_sweep_over_tickers_counts_each():
    assert counts(rule(5).sweep(PRICES, tickers=["T0", "T1"], workspace=None).best) == (2, 1)


@pytest.mark.slow
def test_the_steps_of_a_forward_record_spend_nothing(workspace):
    for end in (398, 399):
        rule(5).update(PRICES.head(end))
    assert Registry(workspace).runs()["verdict"].notna().tolist() == [True, False]
    assert counts(rule(5).run(PRICES.head(399))) == (1, 2)


@pytest.mark.slow
def test_thresholds_read_from_a_file_are_trials_of_their_own_and_keep_their_returns(
    tmp_path, workspace
):
    path = tmp_path / "threshold.txt"
    study = qb.Study(
        models={
            "rule": qb.Formula(lambda p: (p.close.pct_change(5) > float(path.read_text())) * 1.0)
        }
    )
    seen = []
    for threshold in (0, 0.001, 0.01, 0.02, 0):
        path.write_text(str(threshold))
        seen.append(study.run(PRICES))
    assert [counts(result) for result in seen] == [(1, 1), (2, 2), (3, 3), (4, 4), (4, 1)]
    kept = [Registry(workspace).trial(number) for number in range(1, 5)]
    assert [each.digest() for each in kept] == [
        result.backtest.trials["rule"].digest() for result in seen[:4]
    ]


def test_leaving_one_ticker_out_of_many_is_a_trial_and_a_new_listing_is_not():
    prices = random_prices(300, 40)
    listed = prices.map(
        lambda frame: frame.assign(NEW=frame["T0"].where(frame.index > prices.index[-3]))
    )
    assert [rule(5).run(each).evidence.trials for each in (prices.head(290), listed)] == [1, 1]
    assert rule(5).run(listed.select(listed.tickers[1:])).evidence.trials == 2


def test_a_growing_table_or_a_new_member_changes_no_identity_and_an_edit_does():
    def identity(n_bars, prices=PRICES, sign=1):
        table = PRICES.volume.pct_change().head(n_bars)
        long = table.stack().rename_axis(["day", "name"]).reset_index().astype({"day": str})

        def formula(prices):
            return sign * table.reindex(prices.index) if len(long) else None

        study = qb.Study(models=[qb.Formula(formula)])
        return run_study(study, find_market_data(study, prices.head(n_bars), None), None).identities

    assert (
        identity(100)
        == identity(101)
        == identity(400, random_prices(400, 3))
        != identity(100, sign=-1)
    )


def test_a_table_that_gains_rows_is_the_same_trial():
    def run(n_bars):
        table = qb.Table(PRICES.volume.head(n_bars).stack().rename("shares").reset_index(), lag=0)
        return qb.Study(models=["linear"], features=[table], min_train=300, folds=0).run(
            PRICES.head(n_bars)
        )

    first, later = run(390), run(400)
    assert (counts(later), later.run.identities) == ((1, 2), first.run.identities)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(text):
        name = f"own_{len(list(tmp_path.glob('*.py')))}"
        (tmp_path / f"{name}.py").write_text(text)
        importlib.invalidate_caches()
        importlib.import_module(name)
        return sys.modules.pop(name)

    return load


SOURCE = """
from dataclasses import dataclass
from pathlib import Path
LIMIT, FILE = 3, Path("/data/table.csv")
@dataclass
class Window:
    bars: int = 5
    def of(self, x):
        return [f"{each!r:>{self.bars}}" for each in x if each in {1, 2}]
double, half = lambda x: 2 * x, lambda x: x / 2 if x else (lambda: x)
def rule(x):
    return Window().of(half(x))[:LIMIT], open(FILE)
"""


def test_a_strategy_is_its_source_and_not_its_bytecode(load):
    """The pinned digest was the same on Python 3.11 and 3.13."""
    first = strategy_digest(load(SOURCE).rule)
    assert first[:16] == "1a64ec75336050c2"
    assert (
        strategy_digest(
            load(SOURCE.replace("(x):\n", "(x: int):\n    'Words.'\n\n    # more\n")).rule
        )
        == first
    )
    assert strategy_digest(load(SOURCE.replace("2 * x", "3 * x")).rule) == first
    for old, new in [
        ("x / 2", "x * 2"),
        ("= 3", "= 4"),
        ("= 5", "= 6"),
        ("half(x)", "double(x)"),
        ("{1, 2}", "{1}"),
    ]:
        assert strategy_digest(load(SOURCE.replace(old, new)).rule) != first


def test_the_arguments_of_an_installed_factory_are_part_of_the_strategy(
    load, monkeypatch, tmp_path
):
    monkeypatch.setattr(digest, "_INSTALLED", (*digest._INSTALLED, str(tmp_path)))
    module = load("def above(k):\n    return lambda x: x > k\n")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    digest.is_installed.cache_clear()
    try:
        assert (
            strategy_digest(module.above(1))
            == strategy_digest(module.above(1))
            != strategy_digest(module.above(2))
        )
    finally:
        digest.is_installed.cache_clear()


def stored(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


def test_a_version_1_registry_is_read_as_it_is_and_migrated_whole_by_a_run(workspace):
    path = shutil.copytree(FIXTURES / "workspace-v1", workspace) / "data" / "registry.sqlite"
    content, trials = path.read_bytes(), stored(path, "SELECT * FROM trials")
    runs = Registry(workspace).runs()
    assert path.read_bytes() == content
    assert counts(rule(5).run(PRICES)) == (2, 2)
    assert stored(path, "PRAGMA user_version") == [(3,)]
    assert stored(path, "SELECT * FROM trials")[0] == (*trials[0], None, 0)
    pd.testing.assert_frame_equal(Registry(workspace).runs()[runs.columns][:2], runs)


def fill_registry(root):
    """How tests/fixtures/registry-v2 was made."""
    rule(5).sweep(PRICES.head(60), costs__trade_bps=[1, 2], workspace=root)
    return rule(6).run(PRICES.head(60), workspace=root)


def test_a_version_2_registry_keeps_its_trials_and_looks(workspace):
    shutil.copytree(FIXTURES / "registry-v2", workspace)
    assert Registry(workspace).runs()["look"].tolist() == [1, 1, 2]
    assert counts(rule(6).run(PRICES.head(70))) == (3, 3)
