"""A record lasts as long as its strategy."""

import importlib
import shutil
import sys

import pandas as pd
import pytest

import quantbag as qb
from quantbag.live.continuity import _Candidate
from quantbag.live.log import open_log
from quantbag.live.records import Records
from quantbag.study import former_defaults
from quantbag.study.former_defaults import FormerDefault
from quantbag.workspace.fingerprint.strategy import strategy_digest
from quantbag.workspace.registry import Registry
from tests.scheduled import BARS, DAYS, PRICES, in_new_york
from tests.workspace import test_upgrade

SOURCE = """
import pandas as pd
from scipy.stats import norm
WINDOW, SINCE, SPREAD = 5, pd.Timestamp("2015-02-02"), norm(0, 0.02)
def trend(prices):
    values = 2 * SPREAD.cdf(prices.close.pct_change(WINDOW)) - 2 * norm.cdf(0)
    return (prices.close * 0 + values).loc[SINCE:].reindex(prices.index)
"""
REVERSAL = qb.Study(models={"r": {"kind": "reversal", "window": 3}})
REVISED = in_new_york(AAA=BARS.mul([1.1 if day >= DAYS[40] else 1 for day in DAYS], axis=0))


@pytest.fixture
def study_of(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def study_of(source):
        name = f"own_{len(list(tmp_path.glob('*.py')))}"
        (tmp_path / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        importlib.import_module(name)
        return qb.Study(models={"trend": qb.Formula(sys.modules.pop(name).trend)})

    return study_of


def test_a_librarys_random_state_is_no_part_of_a_strategy(study_of):
    from scipy.stats import norm

    before = strategy_digest(study_of(SOURCE).models[0].kind)
    norm.rvs()
    assert strategy_digest(study_of(f"# A comment.\n{SOURCE}").models[0].kind) == before
    for old, new in [("0.02", "0.03"), ("02-02", "02-03"), ("= 5", "= 6")]:
        assert strategy_digest(study_of(SOURCE.replace(old, new)).models[0].kind) != before


@pytest.mark.slow
def test_rewritten_code_that_gives_the_same_past_goes_on_and_an_edit_does_not(
    step, study_of, workspace, caplog
):
    step(100, study_of(SOURCE))
    rewritten = SOURCE.replace("2 * norm.cdf(0)", "1")
    assert step(101, study_of(rewritten)).forward.record == 1
    assert step(102, study_of(rewritten), REVISED).forward.record == 1
    assert Registry(workspace).count_trials() == 1
    # This edit leaves every published signal as it was, and changes only the past.
    assert step(103, study_of(rewritten.replace("02-02", "03-02")), REVISED).forward.record == 2
    assert "begins, with this release's defaults, because models.trend.kind, or" in caplog.text


@pytest.mark.slow
def test_a_new_record_says_which_settings_changed(step, caplog):
    step(100, REVERSAL.replace(costs={"trade_bps": 2}))
    assert step(101, REVERSAL.replace(fill="next_close")).forward.record == 2
    assert (
        'costs.trade_bps was 2.0 and is 5.0; fill was "next_open" and is "next_close"'
        in caplog.text
    )


@pytest.mark.slow
def test_a_record_goes_on_with_its_defaults_when_a_release_changes_them(step, workspace):
    class Later(qb.Study):
        costs: qb.Costs = qb.Costs(trade_bps=10)
        horizon: int = 3

    first = step(100, REVERSAL)
    later = Later(models=REVERSAL.models)
    second = step(101, later)
    assert (second.forward.record, second.result.study.costs.trade_bps) == (1, 5)
    assert second.result.weights[:-1].equals(first.result.weights)
    assert Registry(workspace).count_trials() == 1
    assert [bool(entry.strategy) for entry in open_log(workspace, "study").entries] == [True, False]

    edited = step(102, later.replace(fill="next_close"))
    assert (edited.forward.record, edited.result.study.costs.trade_bps) == (2, 10)


def test_a_record_of_0_2_0_keeps_its_identifiers_as_features():
    rows = pd.DataFrame({"date": PRICES.index, "cik": 7, "x": range(len(PRICES))})
    today = qb.Study(models=["linear"], features=[qb.Table(rows, lag=0)], lags=0, min_train=40)
    former = former_defaults.with_former_defaults(today, "0.2.0")
    for study, names in ((today, {"x"}), (former, {"cik", "x"})):
        result = study.replace(folds=0).run(PRICES, workspace=None)
        assert {"cik", "x"} & set(result.features) == names


def test_a_default_that_0_2_0_left_unset_is_no_change(tmp_path, monkeypatch):
    restored = FormerDefault("0.2.0", qb.Positions, {"rebalance_every": "horizon"})
    rows = (restored, *former_defaults.FORMER_DEFAULTS)
    monkeypatch.setattr(former_defaults, "FORMER_DEFAULTS", rows)
    root = shutil.copytree(test_upgrade.FIXTURE, tmp_path / "old")
    study = qb.Study.from_file(root / "defaults.toml")
    records = Records(open_log(root, "defaults").entries, qb.load_prices(root / "prices.csv"))
    candidate = _Candidate(records.open[0], study, root)
    assert candidate.spec.positions.rebalance_every == "horizon"
    assert candidate.changes == []
    edited = study.replace(positions={"rebalance_every": 5})
    assert _Candidate(records.open[0], edited, root).changes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "revised", "record"),
    [(("", ""), True, 1), (("WINDOW = 10", "WINDOW = 11"), False, 2)],
    ids=["revised prices", "edited code"],
)
def test_the_first_step_after_an_upgrade(edit, revised, record, tmp_path, monkeypatch):
    folder = shutil.copytree(test_upgrade.FIXTURE, tmp_path / "old")
    code = folder / "scheduled_code.py"
    code.write_text(code.read_text().replace(*edit))
    if revised:
        lines = (folder / "prices.csv").read_text().splitlines(keepends=True)
        (folder / "prices.csv").write_text("".join(lines[:120] + lines[121:]))
    monkeypatch.setattr(test_upgrade, "FIXTURE", folder)
    sys.modules.pop("scheduled_code", None)
    try:
        done = test_upgrade.step(folder, "own", test_upgrade.NEXT[0], monkeypatch)
    finally:
        sys.modules.pop("scheduled_code", None)
    assert done.forward.record == record


@pytest.mark.slow
def test_tidied_code_goes_on_though_the_vendor_has_restated_for_a_split(step, study_of):
    restated = in_new_york(AAA=(BARS / 3).round(6).assign(volume=BARS["volume"] * 3))
    step(100, study_of(SOURCE))
    assert step(101, study_of(SOURCE.replace("2 * norm.cdf(0)", "1")), restated).forward.record == 1
