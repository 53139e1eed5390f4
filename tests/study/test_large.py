"""Large studies, made small: the thresholds are lowered, so that the same paths run on a few
hundred bars.
"""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag import ensembles as qe
from quantbag.errors import StorageError
from quantbag.forecast import Feature, build_dataset, lazy, make_labels
from quantbag.forecast.features import assembly, matrix
from quantbag.forecast.fitting import large
from quantbag.market import MarketData
from quantbag.study.execution import memory, workers
from quantbag.workspace.fits import FitCache
from quantbag.workspace.parquet import parquet_content, read_parquet
from tests.studies import assert_no_look_ahead, small_study
from tests.study.test_fitting import assert_same_tables
from tests.synthetic import random_prices

PRICES = random_prices(300, 5, ragged=True)
FIXTURE = Path(__file__).parents[1] / "fixtures" / "result-v2"
LONG = ("predictions", "weights", "trades", "round_trips")


@pytest.fixture
def lowered(monkeypatch):
    """Fits from the second on are binned, and from the third on capped; the features go
    to a file.
    """
    monkeypatch.setattr(large, "LARGE_ROWS", 500)
    monkeypatch.setattr(large, "SAMPLE_CAP", 700)
    monkeypatch.setattr(large, "_CELLS_AT_ONCE", 500)
    monkeypatch.setattr(workers, "SHARED_FROM", 4000)
    monkeypatch.setattr(assembly, "SPILL_BYTES", 10_000)
    monkeypatch.setattr(assembly, "BATCH_BYTES", 12_000)
    monkeypatch.setattr(matrix, "BLOCK_BYTES", 4000)


def pooled(**settings):
    return small_study(**{"pooled": True, "models": ["forest"]} | settings)


def rows_of(prices=PRICES, features=("lag",)):
    labels = make_labels(prices, "return", 1, "next_open")
    return build_dataset(
        [Feature.model_validate(each) for each in features], labels, MarketData(prices, prices)
    )


@pytest.mark.parametrize("changes", [{}, {"window": 150, "models": ["gradient_boosting"]}])
def test_large_fits_keep_the_invariant(lowered, changes):
    assert_no_look_ahead(pooled(folds=0, **changes), PRICES, 230)


@pytest.mark.slow
def test_threads_the_cache_and_a_new_bar_change_no_bit_of_large_fits(lowered):
    study = pooled(models=["forest", "adaboost"], sample_weight="decay")
    alone = study.run(PRICES, workspace=None)
    study.replace(jobs=3).run(PRICES.head(299))
    extended = study.replace(jobs=2).run(PRICES)
    assert extended.fits.computed == 0
    assert_same_tables(extended, alone)
    for at in PRICES.index[[120, 160, 299]]:
        recorded = alone.predictions.query("model == 'forest' and time == @at")["forecast"]
        np.testing.assert_array_equal(
            alone.model("forest", at=at).predict(alone.features.loc[at]), recorded
        )


def test_the_size_rule_gives_way_to_the_users_settings(lowered):
    own = {
        "few": {"max_bins": 4},
        "exact": {"max_bins": "none"},
        "leaf": {"min_samples_leaf": 0.2},
        "default": {},
    }
    models = {name: {"kind": "forest", **params} for name, params in own.items()}
    result = pooled(models=models, folds=0).run(PRICES, workspace=None)

    def used(name, row):
        model = result.model(name, at=PRICES.index[row])
        return model.max_bins, model.max_samples

    assert [used("default", row) for row in (110, 150, 299)] == [
        (None, None),
        (255, None),
        (255, 700),
    ]
    assert [used(name, 299) for name in ("few", "exact", "leaf")] == [
        (4, 700),
        (None, None),
        (255, None),
    ]
    assert used("few", 110) == (4, None)
    splits = result.model("few").trees_.nodes
    assert len(set(splits["threshold"][splits["feature"] == 0])) <= 3


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.integers(700, 1200), st.integers(0, 3)),
        min_size=2,
        max_size=5,
    )
)
def test_rows_kept_from_earlier_fits_are_those_that_binning_afresh_gives(spans):
    data = rows_of(features=["lag", "calendar"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(large, "_CELLS_AT_ONCE", 500)
        patch.setattr(large, "_edges", lambda *_: qe.bin_rows(data.X).edges)
        for first, end, seed in spans:
            train = data[first:end]
            train = train[np.random.default_rng(seed).random(len(train)) > 0.01 * seed]
            found = large.binned(train, 255, 1 + seed % 2)
            np.testing.assert_array_equal(found.codes, qe.bin_rows(train.X, like=found).codes)


def test_a_refit_bins_only_its_new_rows_and_a_feature_that_starts_late_gets_bins(monkeypatch):
    counts, encode = [], lazy.encode
    monkeypatch.setattr(lazy, "encode", lambda X, edges: counts.append(len(X)) or encode(X, edges))
    data = rows_of()
    for end in (800, 900, 1000):
        large.binned(data[:end], 255, 1)
    assert counts == [800, 100, 100]
    late = rows_of(
        features=[lambda prices: prices.close.where(prices.close.notna().cumsum() > 220)]
    )
    assert np.isnan(late.X[:768]).all()
    assert len(np.unique(large.binned(late[:1020], 255, 1).codes)) > 10


def test_a_study_that_cannot_fit_is_refused_before_any_feature_is_computed():
    def feature(prices):
        raise AssertionError

    study = pooled(models=["forest", "linear"], features=["alpha158", feature], memory_gb=0.002)
    with pytest.raises(
        qb.QuantbagError,
        match=r"about 0\.00\d+ GB more memory, mostly for a fit of 'linear'.*window",
    ):
        study.run(PRICES)


def test_a_full_disk_is_refused_with_the_figures(lowered, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: shutil._ntuple_diskusage(0, 0, 100))
    with pytest.raises(StorageError, match="GB of disk"):
        pooled().run(PRICES)


@pytest.mark.parametrize(
    ("group", "files", "room"),
    [
        (
            "0::/a/b",
            {"a/b/memory.max": "max", "a/memory.max": "9000", "a/memory.stat": "file 1\nanon 2000"},
            7000,
        ),
        ("0::/", {"memory.max": "5000", "memory.stat": "anon 1000"}, 4000),
        (
            "4:memory:/x",
            {"memory/memory.limit_in_bytes": "3000", "memory/memory.stat": "total_rss 500"},
            2500,
        ),
        ("0::/a", {}, 20 * 1024),
    ],
)
def test_free_memory_allows_for_the_limit_of_a_control_group(
    tmp_path, monkeypatch, group, files, room
):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (
        files | {"proc/self/cgroup": group, "proc/meminfo": "MemAvailable:   20 kB"}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "ROOT", tmp_path)
    assert memory.available() == room


def test_the_cache_evicts_other_studies_first_and_names_the_size_that_would_hold_this_one(
    tmp_path, caplog
):
    def run(keys, limit=1_000_000):
        with closing(FitCache(tmp_path, limit)) as cache:
            missing = [key for key in keys if cache.get(bytes([key])) is None]
            for key in missing:
                cache.put(bytes([key]), {"x": np.zeros(10_000)})
        return len(missing)

    assert [run(range(11)), run(range(100, 103)), run(range(11)), run(range(11))][-1] == 0
    assert not caplog.text
    with closing(sqlite3.connect(tmp_path / "data" / "fits.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM fits").fetchone() == (11,)
    run(range(30))
    enough = (
        int(re.search(r"do not all fit in cache_mb = 1,.* set cache_mb = (\d+)", caplog.text)[1])
        * 10**6
    )
    caplog.clear()
    assert [run(range(30), enough) > 0, run(range(30), enough), caplog.text] == [True, 0, ""]


@pytest.mark.slow
@pytest.mark.parametrize(
    "walk", [{}, {"freq": "h", "start": pd.Timestamp("2020-03-01", tz="Europe/London")}]
)
def test_parquet_loads_as_csv_does_and_replaces_it(tmp_path, walk):
    models = ["reversal", qb.Formula(lambda prices: prices.close * 0)]
    result = qb.Study(models=models, save_as="Parquet").run(
        random_prices(60, 2, **walk), workspace=None
    )
    as_csv = qb.load_result(result.save(tmp_path / "out", "csv"))
    tables = {name: as_csv.table(name) for name in LONG}
    loaded = qb.load_result(result.save(tmp_path / "out"))
    for name, table in tables.items():
        assert [file.suffix for file in tmp_path.glob(f"out/**/{name}.*")] == [".parquet"]
        pd.testing.assert_frame_equal(
            loaded.table(name), table, check_exact=True, check_dtype=name != "round_trips"
        )
    assert (as_csv.to_dict()["tables"], loaded.to_dict()["tables"]) == ("csv", "parquet")
    with pytest.raises(qb.QuantbagError, match="unknown format 'parket'"):
        result.save(tmp_path, "parket")


def test_a_stored_parquet_result_opens_and_a_damaged_table_is_named(tmp_path):
    stored = qb.load_result(FIXTURE)
    assert (len(stored.predictions), stored.models) == (46, ["reversal"])
    assert stored.trades["cost"].sum() > 0
    (shutil.copytree(FIXTURE, tmp_path / "copy") / "weights.parquet").write_bytes(b"PAR1")
    with pytest.raises(StorageError, match=r"weights\.parquet"):
        qb.load_result(tmp_path / "copy").table("weights")


def test_parquet_takes_its_types_from_the_first_model_that_has_rows(tmp_path):
    table = pd.DataFrame({"ticker": pd.Series(["A"], dtype=object)})
    for parts in ([table[:0], table, table[:0]], [table[:0]]):
        (tmp_path / "t").write_bytes(b"".join(parquet_content(parts)()))
        assert list(read_parquet(tmp_path / "t", ["ticker"])["ticker"]) == list(
            pd.concat(parts)["ticker"]
        )
