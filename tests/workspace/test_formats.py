"""A workspace of each format version must keep opening.

`python -m tests.workspace.test_formats DIR` makes one.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import quantbag as qb
from quantbag.errors import StorageError
from quantbag.live.index import index_entries
from quantbag.workspace.fits import FitCache
from quantbag.workspace.registry import Registry
from tests.fake_yahoo import FakeYahoo
from tests.scheduled import SMALL, daily_bars

pytestmark = pytest.mark.slow

FIXTURE = Path(__file__).parents[1] / "fixtures" / "workspace-v1"
BARS = daily_bars(80)
STUDY = qb.Study(**SMALL | {"name": "small", "tickers": "AAA", "refit_every": 10})


def step(yahoo, root, row, study=STUDY):
    yahoo.add("AAA", BARS, splits={BARS.index[30]: 2})
    yahoo.evening(BARS.index[row])
    return study.update(workspace=root)


@pytest.fixture
def old(workspace):
    return shutil.copytree(FIXTURE, workspace)


def test_version_1_opens_whole(old, yahoo):
    yahoo.outage = "down"
    yahoo.evening(BARS.index[74])
    np.testing.assert_allclose(qb.download("AAA").close["AAA"], BARS["close"][:75], rtol=1e-6)
    yahoo.outage = None

    with closing(sqlite3.connect(old / "data" / "fits.sqlite")) as db:
        keys = [key for (key,) in db.execute("SELECT key FROM fits")]
    with closing(FitCache(old, 10**7)) as fits:
        assert [bool(fits.get(key)) for key in keys] == [True, True]
    assert Registry(old).runs()["last_bar"].tolist() == ["2015-04-17", "2015-04-21"]
    (old / "reports" / "small" / "report.html").touch()
    (entry,) = index_entries(old)
    assert (entry.verdict, entry.last_bar, entry.status) == ("too_short", "2015-04-21", "ok")
    assert entry.status_at == pd.Timestamp("2015-04-21 22:00Z")
    (old / "reports" / entry.link).unlink()

    signals = old / "reports" / "small" / "signals.csv"
    before = pd.read_csv(signals)
    done = step(yahoo, old, 75)
    assert (done.published, done.forward.record, Registry(old).count_trials()) == (1, 1, 1)
    pd.testing.assert_frame_equal(pd.read_csv(signals)[:-1], before)


@pytest.mark.parametrize(("leaf", "record"), [(0.1, 1), (0.2, 2)])
def test_a_version_1_record_goes_on_with_its_defaults_spelled_out_and_not_with_others(
    old, yahoo, leaf, record
):
    done = step(yahoo, old, 75, STUDY.replace(models={"forest": {"min_samples_leaf": leaf}}))
    assert (done.forward.record, Registry(old).count_trials()) == (record, record)
    assert done.forward.revisions.empty


def make_newer(path):
    if path.suffix == ".sqlite":
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 2")
    elif path.suffix == ".parquet":
        table = pq.read_table(path)
        header = json.loads(table.schema.metadata[b"quantbag"]) | {"format": 2}
        pq.write_table(table.replace_schema_metadata({"quantbag": json.dumps(header)}), path)
    else:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))


@pytest.mark.parametrize(
    "pattern",
    [
        "data/prices/1d/*.parquet",
        "data/fits.sqlite",
        "data/registry.sqlite",
        "data/signals/small/000002.json",
        "data/status/small.json",
        "reports/small/.quantbag-manifest.json",
        "reports/small/summary.json",
    ],
)
def test_a_newer_format_is_refused_untouched(old, yahoo, pattern):
    (path,) = old.glob(pattern)
    make_newer(path)
    before = path.read_bytes()
    with pytest.raises(StorageError, match=path.name):
        step(yahoo, old, 75)
    assert path.read_bytes() == before


if __name__ == "__main__":
    root = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        fake = FakeYahoo().install(patch, Path(scratch))
        for row in (72, 74):
            step(fake, root, row)
    for spare in [
        path for kind in ("*.png", "*.html", "*[.-]lock", ".locks/*") for path in root.rglob(kind)
    ]:
        spare.unlink()
    (root / ".gitattributes").write_text("* -text -diff\n")
