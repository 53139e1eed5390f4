"""The seal: nothing after it shows before a confirmation, which is judged as a first look."""

import contextlib
import json
import logging
import re
import sqlite3
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import quantbag as qb
from quantbag.cli import main
from quantbag.errors import DataError, StudyError
from tests.studies import small_study
from tests.synthetic import random_bars, random_prices

DATES = pd.bdate_range("2015-01-01", periods=300)
TICKERS = [f"T{n}" for n in range(6)]


def inputs(seed, tickers=TICKERS):
    """Every kind of dated input, each as a long table."""
    rng = np.random.default_rng(seed)
    bars = {ticker: random_bars(300, 100 * seed + n) for n, ticker in enumerate(tickers)}
    prices = pd.concat(bars, names=["ticker", "date"]).reset_index()
    keys = prices[["date", "ticker"]]
    some = keys.sample(frac=0.1, random_state=seed).sort_index()
    monthly = keys[keys["date"].isin(DATES[::21])]
    return {
        "prices": prices,
        "firms": some.assign(
            value=rng.normal(size=len(some)),
            rating=rng.choice(list(f"ab{'cdef'[seed % 4]}"), len(some)),
        ),
        "members": monthly.sample(frac=0.95, random_state=seed).sort_index(),
        "groups": monthly.assign(sector=rng.choice(["x", f"y{seed}"], len(monthly))),
        "forecasts": keys.assign(forecast=rng.normal(0, 1e-3, len(keys))),
        "factors": pd.DataFrame({"date": DATES, "size": rng.normal(0, 0.01, 300)}),
        "rates": pd.DataFrame({"date": DATES, "rate": rng.uniform(0.01, 0.03, 300)}),
        "events": some,
    }


def with_another_future(tables, date, seed):
    """From the date on: other values, a ticker that ends, and one that begins."""
    other = inputs(seed, [*TICKERS[1:], "NEW"])
    last = DATES[-1 - seed % 20]
    return {
        name: pd.concat(
            [table[table["date"] < date], other[name][other[name]["date"].between(date, last)]]
        )
        for name, table in tables.items()
    }


def momentum(prices):
    return prices.close.pct_change(5, fill_method=None)


def all_that_is_shown(tables, date, source):
    """Research in a new workspace, and gather each printout, error, log line and stored byte."""
    shown = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, table in tables.items():
            table.to_csv(f"{name}.csv", index=False)
        prices = {
            "file": lambda: "prices.csv",
            "frame": lambda: tables["prices"],
            "loaded": lambda: qb.load_prices("prices.csv"),
        }[source]()
        log = logging.FileHandler("log.txt")
        logging.getLogger("quantbag").addHandler(log)
        qb.seal(date, workspace=folder)
        features = [momentum, qb.Table("firms.csv", lag="1D")]
        study = small_study(
            models={"linear": {}, "outside": qb.Forecasts("forecasts.csv")},
            features=features,
            universe="members.csv",
            groups="groups.csv",
            factors="factors.csv",
            costs={"risk_free": "rates.csv"},
            folds=0,
        )
        rule = qb.Study(models=["reversal"])
        here = {"workspace": folder}
        steps = {
            "run": lambda: study.run(prices, **here),
            "sweep": lambda: rule.sweep(prices, costs__trade_bps=[1, 2], **here),
            "stress": lambda: rule.stress(prices, shuffles=1, paths=False, **here).stress.spread,
            "screen": lambda: qb.screen(prices, features, [1], "members.csv", **here),
            "events": lambda: qb.event_study(prices, "events.csv", 2, 5, **here),
            "runs": lambda: qb.runs(folder).drop(columns="recorded_at").to_csv(),
        }
        for name, step in steps.items():
            outcome = step()
            shown[name] = repr(outcome)
            if hasattr(outcome, "save"):
                outcome.save(f"out/{name}")
        mistakes = [
            {"tickers": "NEW"},
            {"min_train": 290},
            {"start": DATES[-5]},
            {"benchmark": "NEW"},
        ]
        for mistake in mistakes:
            with pytest.raises(qb.QuantbagError) as refusal:
                study.replace(**mistake).run(prices, **here)
            shown[str(mistake)] = str(refusal.value)
        logging.getLogger("quantbag").removeHandler(log)
        log.close()
        for path in [Path("log.txt"), *Path("out").rglob("*.*")]:
            if not path.name.startswith("."):
                shown[str(path)] = path.read_bytes().decode("latin-1")
        for path in Path("data").glob("*.sqlite"):
            with contextlib.closing(sqlite3.connect(path)) as db:
                for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
                    rows = pd.read_sql(f"SELECT * FROM {table}", db)
                    rows = rows.drop(columns=["recorded_at", "used"], errors="ignore")
                    shown[f"{path} {table}"] = rows.to_csv()
    moment = r"20[2-9]\d-\d\d-\d\d[T ]\d\d:\d\d[:.\d]*"
    return {name: re.sub(moment, "", text.replace(folder, "")) for name, text in shown.items()}


@pytest.mark.slow
@settings(max_examples=2, phases=[Phase.explicit, Phase.generate])  # Shrinking would take minutes.
@example(source="loaded", row=230, seed=7)
@given(
    source=st.sampled_from(["file", "frame", "loaded"]),
    row=st.integers(200, 270),
    seed=st.integers(1, 1000),
)
def test_nothing_before_a_confirmation_depends_on_what_is_sealed(source, row, seed):
    tables = inputs(0)
    one = all_that_is_shown(tables, DATES[row], source)
    other = all_that_is_shown(with_another_future(tables, DATES[row], seed), DATES[row], source)
    assert {"out/run/report.html", "data/fits.sqlite fits", "data/registry.sqlite arrays"} < set(
        one
    )
    assert one.keys() == other.keys()
    assert [name for name in one if one[name] != other[name]] == []


def test_a_change_on_the_last_open_bar_does_show():
    bars = random_bars(300)
    qb.seal(DATES[250])
    first = qb.Study(models=["reversal"]).run(bars).returns
    bars.loc[DATES[249], ["close", "high"]] *= 1.01
    second = qb.Study(models=["reversal"]).run(bars).returns
    assert first.index[-1] == DATES[249]
    assert (first != second).sum().tolist() == [1]


def slow_signal(n_bars=2200):
    """Ten tickers, and forecasts that are right."""
    rng = np.random.default_rng(3)
    index = pd.bdate_range("2012", periods=n_bars)
    signal = pd.DataFrame(rng.normal(size=(n_bars, 10)), index, list("ABCDEFGHIJ"))
    signal = signal.rolling(20, min_periods=1).mean() * 20**0.5
    returns = rng.normal(0, 0.01, signal.shape) + 0.00035 * signal.shift(2).fillna(0)
    return qb.load_prices(100 * (1 + returns).cumprod()), signal * 1e-3


def trading(forecasts, **more):
    models = {"m": qb.Forecasts(forecasts)}
    return qb.Study(models=models, positions={"rule": "rank"}, costs={"trade_bps": 0}, **more)


@pytest.mark.slow
def test_one_clean_test_after_many_tries_needs_what_a_first_look_needs(tmp_path):
    prices, signal = slow_signal()
    qb.seal("2017-01-02")
    for shift in range(25, 65, 5):
        trading(signal.shift(shift)).run(prices)
        trading(signal.shift(shift), end="2016-12-31").run(prices, workspace=tmp_path)
    confirmed = trading(signal).confirm(prices)
    first_look = trading(signal, holdout="2017-01-02").run(prices, workspace=None)
    ninth_try = trading(signal, holdout="2017-01-02").run(prices, workspace=tmp_path)

    assert confirmed.returns.index[0] > pd.Timestamp("2017-01-01")
    pd.testing.assert_frame_equal(confirmed.returns, first_look.returns)
    assert confirmed.summary["t_needed"]["m"] == first_look.summary["t_needed"]["m"]
    assert ninth_try.summary["t_needed"]["m"] > confirmed.summary["t_needed"]["m"] + 1
    assert confirmed.verdict == "edge"
    assert qb.runs()["kind"].tolist() == 8 * ["try"] + ["confirmation"]


PRICES = random_prices(700)
SEAL = "2016-06-01"


def rule(bps=1, **more):
    return qb.Study(models=["reversal"], costs={"trade_bps": bps}, **more)


def test_each_further_confirmation_needs_more_and_a_repeat_does_not():
    qb.seal(SEAL)
    results = [rule(bps).confirm(PRICES) for bps in (1, 2, 1)]
    assert [result.evidence.look for result in results] == [1, 2, 1]
    assert results[1].summary["t_needed"].iloc[0] > results[0].summary["t_needed"].iloc[0] + 0.4
    explored = rule(3).run(PRICES)
    assert (explored.evidence.look, explored.evidence.trials) == (1, 1)
    assert explored.prices.index[-1] < pd.Timestamp(SEAL)


def test_bars_already_shown_earn_no_credit(caplog):
    rule(2).run(PRICES)
    qb.seal(SEAL)
    assert "already shown" in caplog.text
    evidence = rule().confirm(PRICES).evidence
    assert (evidence.confirms_from, evidence.look, evidence.trials) == (None, 2, 2)
    assert "one more try" in evidence.sentence


def test_only_the_bars_after_those_shown_are_credited():
    rule(2).run(PRICES.between(end="2016-07-15"))
    qb.seal(SEAL)
    result = rule().confirm(PRICES)
    assert (result.evidence.confirms_from, result.evidence.look) == ("2016-07-16", 1)
    assert result.returns.index[0] > pd.Timestamp("2016-07-15")


@pytest.mark.slow
def test_an_update_counts_as_a_confirmation():
    qb.seal(SEAL)
    for n_bars in (698, 699):
        rule().update(PRICES.head(n_bars))
    assert rule(2).confirm(PRICES).evidence.look == 2


def test_a_seal_moves_only_where_that_regains_nothing():
    qb.seal("2017-01-01")
    assert qb.seal("2016-03-01").date == "2016-03-01"
    rule().run(PRICES)
    with pytest.raises(StudyError, match="shown the bars up to 2016-02-29"):
        qb.seal("2015-09-01")
    assert qb.seal(SEAL).date == SEAL
    rule().confirm(PRICES)
    for date in ("2016-03-01", "2016-09-01"):
        with pytest.raises(StudyError, match="stays where it is"):
            qb.seal(date)
    assert qb.seal(SEAL).confirmed
    assert qb.seal("2018-01-01").shown_until is None


@pytest.mark.parametrize(
    "date", ["01/02/2020", "2020", "2020-13-01", "2020-01-01 10:00", "2202-01-01", None]
)
def test_a_date_in_doubt_is_refused(date, workspace):
    with pytest.raises(StudyError):
        qb.seal(date)
    assert not workspace.exists()


def test_a_mistaken_confirmation_is_not_counted():
    with pytest.raises(StudyError, match="no seal"):
        rule().confirm(PRICES)
    qb.seal(SEAL)
    with pytest.raises(StudyError, match="before the seal"):
        rule(end="2016-01-01").confirm(PRICES)
    with pytest.raises(DataError, match="too few bars"):
        rule().confirm(PRICES.between(end="2016-06-03"))
    with pytest.raises(DataError):
        rule(tickers="TYPO").confirm(PRICES)
    assert rule().confirm(PRICES).evidence.look == 1


@pytest.mark.slow
def test_the_commands_go_round_the_loop(workspace, capsys):
    def command(*words):
        with pytest.raises(SystemExit, match="0"):
            main(list(words))
        return capsys.readouterr().out

    assert "quantbag seal 2014-01-01" in command("init")
    (workspace / "study.toml").write_text('prices = "prices"\nmodels = ["momentum"]')
    assert "no seal" in command("seal")
    command("seal", "2014-01-01")
    assert "2014-01-01 on are sealed" in command("run")
    assert "on the sealed bars from 2014-01-01" in command("confirm")
    assert "(confirmation)" in command("runs")
    assert json.loads(command("seal", "--json"))["confirmed"]
