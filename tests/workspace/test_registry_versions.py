"""A registry of each version opens with every trial.

`python -m tests.workspace.test_registry_versions DIR` makes one of the present version.
"""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import quantbag as qb
from quantbag.workspace.registry import Registry
from quantbag.workspace.registry_file import FORMAT
from quantbag.workspace.seals import Seal, read_seal
from tests.synthetic import random_prices

FIXTURES = Path(__file__).parents[1] / "fixtures"
PRICES = random_prices(400)
SEAL = "2015-06-01"


def rule(bps):
    return qb.Study(models=["reversal"], costs={"trade_bps": bps})


def query(root, text):
    with closing(sqlite3.connect(root / "data" / "registry.sqlite")) as db:
        return db.execute(text).fetchall()


@pytest.mark.parametrize(
    ("fixture", "version"),
    [("workspace-v1", 1), ("registry-v2", 2), ("scheduled-0.2.0", 2), ("registry-v3", 3)],
)
def test_it_opens_and_migrates_with_every_run_and_trial(fixture, version, workspace):
    shutil.copytree(FIXTURES / fixture, workspace)
    stored = query(workspace, "SELECT trials.id, content FROM trials JOIN arrays ON net = digest")
    n_rows = query(workspace, "SELECT count(*) FROM looks")[0][0]
    before = qb.runs()
    assert len(before) == n_rows > 0
    assert query(workspace, "PRAGMA user_version") == [(version,)]

    qb.seal("2029-01-01")
    assert query(workspace, "PRAGMA user_version") == [(FORMAT,)]
    assert qb.runs().equals(before)
    for trial_id, content in stored:
        net = Registry(workspace).trial(trial_id).returns["net"]
        np.testing.assert_array_equal(net, np.frombuffer(content, "<f8"))
    n_tries = Registry(workspace).count_trials()
    assert n_tries == len(stored) - (before["kind"] == "confirmation").sum()
    assert rule(9).run(PRICES).evidence.trials == n_tries + 1


def test_version_3_keeps_its_seal_its_confirmation_and_its_screen(workspace):
    shutil.copytree(FIXTURES / "registry-v3", workspace)
    assert read_seal(workspace) == Seal(SEAL, confirmed=True)
    assert qb.runs()["kind"].tolist() == ["try", "try", "confirmation"]
    assert rule(9).confirm(PRICES).evidence.look == 2
    assert "1 test and 2 screened before" in qb.screen(PRICES, ["volatility"], [1]).sentence


if __name__ == "__main__":
    root = Path(sys.argv[1])
    qb.seal(SEAL, workspace=root)
    qb.screen(PRICES, ["rsi"], [1, 2], workspace=root)
    for bps in (1, 2):
        rule(bps).run(PRICES, workspace=root)
    rule(1).confirm(PRICES, workspace=root)
    for spare in (root / "data").iterdir():
        if spare.name != "registry.sqlite":
            spare.unlink()
    (root / ".gitattributes").write_text("* -text -diff\n")
