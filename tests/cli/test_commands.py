import json
import signal
import subprocess
import sys
from functools import partial

import pandas as pd
import pytest
from typer.main import get_command

from quantbag.cli import app
from tests.synthetic import random_bars


@pytest.mark.slow
def test_the_demo_shows_both_answers_and_leaves_the_workspace_as_it_was(quantbag, workspace):
    quantbag("seal", "2005-01-01")
    registry = (workspace / "data" / "registry.sqlite").read_bytes()
    status, out, err = quantbag("demo")
    folder = workspace / "reports" / "demo"
    summary = json.loads((folder / "summary.json").read_text())
    assert (status, err) == (0, "")
    assert (workspace / "data" / "registry.sqlite").read_bytes() == registry
    real, made_up = out.split("MADE-UP PRICES")
    assert summary["sentence"] in real
    assert (summary["verdict"], summary["trials"]) == ("no_edge", 3)
    planted = json.loads((folder / "planted" / "summary.json").read_text())
    assert planted["sentence"] in made_up
    assert (planted["verdict"], planted["confirms_from"]) == ("edge", "2014-01-01")
    assert "made-up" in planted["name"]
    columns = {
        "predictions": "time ticker model forecast baseline actual",
        "curves": "model fold n_estimators train_mse test_mse baseline_mse",
        "weights": "time ticker model weight",
        "equity": "time model equity gross_equity",
        "trades": "time ticker model shares price cost",
    }
    tables = {name: pd.read_csv(folder / f"{name}.csv") for name in columns}
    for name, names in columns.items():
        assert list(tables[name])[: len(names.split())] == names.split()
    for model, figures in summary["models"].items():
        equity = tables["equity"].set_index("model").loc[model, "equity"]
        assert figures["total_return"] == pytest.approx(equity.iloc[-1] / equity.iloc[0] - 1)
    assert tables["predictions"]["time"].max() == "2018-12-31"
    assert all(
        (folder / name).stat().st_size for name in ("report.html", "charts/mse_vs_estimators.png")
    )


@pytest.mark.slow
def test_init_then_run_with_flags_that_override_the_file_then_runs(quantbag, workspace):
    assert quantbag("init")[0] == 0
    (study := workspace / "study.toml").write_text("folds = 0\n" + study.read_text())
    assert quantbag("init")[0] == 2
    assert study.read_text().startswith("folds = 0")
    for seed in (3, 4):
        status, out, _ = quantbag(
            "run", "--end", "2002-12-31", "--estimators", 7, "--seed", seed, "--json"
        )
    provenance = json.loads(out)["provenance"]
    assert (status, provenance["study"]["n_estimators"], provenance["data"]["last"]) == (
        0,
        7,
        "2002-12-31",
    )
    assert json.loads(quantbag("runs", "--json")[1])["trials"] == 6
    assert "Runs: 2" in quantbag("runs")[1]
    assert json.loads(quantbag("runs", 2)[1])["spec"]["seed"] == 4
    assert quantbag("runs", 1, 2)[1].splitlines()[1].split() == ["seed", "3", "4"]


@pytest.mark.slow
def test_stress_prints_the_spread_and_the_permutation_p_value(quantbag, price_file, workspace):
    status, out, _ = quantbag(
        "stress", "--prices", price_file, "--estimators", 5, "--seeds", 1, "--shuffles", 2
    )
    assert status == 0
    assert "from 2 runs on shuffled bars" in out
    assert json.loads((workspace / "reports" / "acme" / "summary.json").read_text())["trials"] == 3


def test_inspect_shows_what_was_read_and_fails_on_what_would_not_load(quantbag, price_file):
    assert (
        json.loads(quantbag("inspect", price_file, "--json")[1])["tickers"]["ACME"]["bars"] == 900
    )
    price_file.write_text("Date,Close\n01/02/2024,10\n01/03/2024,11\n01/04/2024,12\n")
    status, out, _ = quantbag("inspect", price_file)
    assert (status, "date_order" in out) == (2, True)
    assert "2024-04-01" in quantbag("inspect", price_file, "--read", "date_order=dmy")[1]


def test_inspect_sums_up_a_whole_market(quantbag, tmp_path):
    for number in range(25):
        bars = random_bars(60, number)
        bars.iloc[40:, :4] /= 1 + 9 * (number == 7)
        bars.rename_axis("Date").to_csv(tmp_path / f"T{number}.csv")
    brief, whole = (quantbag("inspect", tmp_path, *flags)[1] for flags in ([], ["--all"]))
    assert ("1,500" in brief, "largest doubts    T7" in brief, len(brief.splitlines()) < 30) == (
        True,
        True,
        True,
    )
    assert whole.count("\nticker ") == 25


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "no prices"),
        ("run absent.toml", "absent.toml"),
        ("run {}", "--prices"),
        ("run --prices absent.csv", "absent.csv"),
        ("run --prices {} --end 2015-06-01", "Too few bars"),
        ("run --prices {} --start soon", "'soon' is not a date"),
        ("run --prices {} --estimators 0", "n_estimators = 0"),
        ("run --prices {} --estimators many", "--estimators"),
        ("run --prices {} --jobs 0", "jobs = 0"),
        ("run --prices {} --seed -1", "seed = -1"),
        ("run --prices {} --ticker OTHER", "No prices for OTHER"),
        ("run --prices {} --read colour=red", "colour"),
        ("run --prices {} --estimators 2 --out {}", "ACME.csv"),
        ("runs 7", "no run 7"),
    ],
)
def test_bad_input_is_one_message_and_status_2(quantbag, price_file, arguments, message):
    status, out, err = quantbag(*(word.format(price_file) for word in arguments.split()))
    assert (status, out) == (2, "")
    assert message in err
    assert "Traceback" not in err


def test_every_option_has_help():
    commands = get_command(app).commands.values()
    assert [(c.name, p.name) for c in commands for p in [c, *c.params] if not p.help] == []


def test_help_imports_no_heavy_library():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "quantbag", "--help"],
        capture_output=True,
        text=True,
    )
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in run.stderr.splitlines()
    }
    assert "demo" in run.stdout
    assert "typer" in imported
    assert not imported & {
        "numpy",
        "pandas",
        "sklearn",
        "numba",
        "matplotlib",
        "scipy",
        "yfinance",
        "arch",
        "pyarrow",
    }


@pytest.mark.slow
def test_ctrl_c_ends_a_run_without_a_traceback(price_file, tmp_path):
    (study := tmp_path / "slow.toml").write_text(
        "n_estimators = 100000\nrefit_every = 1\nmin_train = 50\nlags = 20\n"
    )
    command = [sys.executable, "-m", "quantbag", "run", study, "--prices", price_file]
    heed = partial(
        signal.signal, signal.SIGINT, signal.SIG_DFL
    )  # a background job inherits it as ignored
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        try:
            assert "hours" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=60) == 130
            assert "Traceback" not in process.stderr.read()
        finally:
            process.kill()


@pytest.mark.slow
def test_other_prices_keep_the_files_tickers_if_they_have_them_and_estimators_reach_every_model(
    quantbag, price_file
):
    (price_file.parent / "OTHER.csv").write_text(price_file.read_text())
    study = price_file.with_name("mine.toml")
    for named, traded in (("acme", ["ACME"]), ("ABSENT", ["ACME", "OTHER"])):
        study.write_text(f'tickers = "{named}"\nfolds = 0\n[models.forest]\nn_estimators = 50')
        flags = [
            "--prices",
            price_file,
            "--prices",
            price_file.with_name("OTHER.csv"),
            "--estimators",
            3,
            "--json",
        ]
        provenance = json.loads(quantbag("run", study, *flags)[1])["provenance"]
        assert provenance["data"]["tickers"] == traded
        assert provenance["study"]["models"][0]["params"] == {"n_estimators": 3}


@pytest.mark.slow
def test_a_folder_of_prices_may_also_hold_the_report(quantbag, price_file):
    for _ in range(2):
        out = quantbag(
            "run",
            "--prices",
            price_file.parent,
            "--out",
            price_file.parent,
            "--estimators",
            2,
            "--json",
        )[1]
        assert json.loads(out)["provenance"]["data"]["tickers"] == ["ACME"]


def test_a_refusal_that_names_a_read_option_says_how_to_give_one(quantbag, tmp_path):
    random_bars(300)[["close"]].pct_change().dropna().to_csv(tmp_path / "returns.csv")
    status, _, err = quantbag("run", "--prices", tmp_path / "returns.csv")
    assert status == 2
    assert "--read KEY=VALUE" in err
