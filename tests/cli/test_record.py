"""The commands around a forward record, and the schedules for macOS and Windows."""

import json
import platform
import plistlib
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

import quantbag as qb
from tests.scheduled import BARS, write_study

VERSION_2 = Path(__file__).parents[1] / "fixtures" / "signals-v2"
TASK = {"": "http://schemas.microsoft.com/windows/2004/02/mit/task"}


@pytest.mark.slow
def test_a_later_run_keeps_the_forward_record_in_the_report(quantbag, workspace):
    study, folder = (
        write_study(workspace, BARS[:101], positions={}),
        workspace / "reports" / "small",
    )
    study.write_text(study.read_text().replace("{}", "{exits = {stop_loss = 0.05}}"))
    status, out, _ = quantbag("update", study, "--capital", "1e4")
    assert status == 0
    assert "stop from fill" in out
    assert "nothing has traded yet" in out

    def record():
        facts = json.loads((folder / "summary.json").read_text())["forward"]
        only_of_a_step = ("orders", "holds_verdict", "files")
        return {name: fact for name, fact in facts.items() if name not in only_of_a_step}

    published = record()
    orders = (folder / "orders.csv").read_text()
    assert quantbag("run", study)[0] == 0
    assert record() == published
    assert (folder / "orders.csv").read_text() == orders
    page = (folder / "report.html").read_text()
    assert 'id="forward"' in page
    assert "As judged on" not in page
    qb.Study.from_file(study).run().save(folder)
    assert record() == published


@pytest.mark.slow
def test_orders_and_fills_on_the_command_line(quantbag, workspace):
    settings = {"models": ["reversal"], "cash": 50_000}
    study = write_study(workspace, BARS[:101], **settings)
    orders_file = workspace / "reports" / "small" / "orders.csv"
    assert quantbag("update", study, "--capital", "2e4", "--lot", "10", "--band", "2%")[0] == 0
    (order,) = pd.read_csv(orders_file).itertuples()
    assert (order.date, order.quantity) == ("2015-05-29", 2e4 // BARS["close"].iloc[100] // 10 * 10)

    write_study(workspace, BARS[:102], **settings)
    fills = workspace / "fills.csv"
    price = BARS["open"].iloc[101]
    fills.write_text(f"Date,Symbol,Side,Qty,Price,Fee\n05/29/2015,AAA,{order.side},50,{price},9")
    status, out, _ = quantbag("update", study, "--fills", fills)
    assert status == 0
    assert "Real costs are above the backtest's" in out
    assert pd.read_csv(orders_file)["held"].abs().tolist() == [50]
    scheduled = quantbag("schedule", study, "--cron", "--fills", fills, "--lot", "AAA=10")[1]
    assert f"--fills {fills} --lot AAA=10" in scheduled


def test_version_2_verifies_and_damage_to_it_does_not(quantbag, workspace):
    shutil.copytree(VERSION_2, workspace)
    status, out, _ = quantbag("verify", "--json")
    (found,) = json.loads(out)
    assert (status, found["log"], found["files"], found["signals"], found["faults"]) == (
        0,
        "small",
        5,
        4,
        [],
    )
    (workspace / "data" / "signals" / "small" / "000005.json").unlink()
    status, out, err = quantbag("verify", write_study(workspace, BARS))
    assert status == 2
    assert "000005.json is missing" in out
    assert "quantbag recover" in err
    assert quantbag("recover", "small")[0] == 0
    status, out, _ = quantbag("verify", "small")
    assert (status, out.count("was recovered")) == (0, 2)


@pytest.mark.parametrize("command", ["verify", "recover"])
def test_there_is_no_log_of_a_mistyped_name(quantbag, command):
    status, _, err = quantbag(command, "smal")
    assert status == 2
    assert "no signal log of smal" in err


def test_the_launch_agent_runs_and_logs(quantbag, tmp_path):
    study = write_study(root := tmp_path / "José & <茅台>", BARS[:30])
    text = quantbag(
        "schedule", study, "--launchd", "--at", "18:05", "--at", "7:00", "--workspace", root
    )[1]
    agent = plistlib.loads(text.encode("ascii"))
    assert agent["StartCalendarInterval"] == [{"Hour": 18, "Minute": 5}, {"Hour": 7, "Minute": 0}]
    assert agent["ProgramArguments"][:6] == [
        sys.executable,
        "-P",
        "-m",
        "quantbag",
        "update",
        str(study),
    ]
    assert agent["StandardErrorPath"] == str(Path.home() / "Library/Logs/quantbag.small.log")
    assert quantbag(*agent["ProgramArguments"][4:]) == (2, "", "")
    assert " ERROR " in (root / "data" / "logs" / "small.log").read_text()


def test_windows_gets_a_task(quantbag, tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    study = write_study(tmp_path / "José & co 100%", BARS)
    task = ElementTree.fromstring(quantbag("schedule", study, "--at", "18:05")[1].encode("ascii"))
    assert task.findtext("Triggers/CalendarTrigger/StartBoundary", namespaces=TASK).endswith(
        "T18:05:00"
    )
    assert task.findtext("Actions/Exec/Command", namespaces=TASK).strip('"') == sys.executable
    arguments = task.findtext("Actions/Exec/Arguments", namespaces=TASK)
    assert arguments.startswith(f'-P -m quantbag update "{study}" --workspace ')
    assert arguments.endswith("small.log")
    assert quantbag("schedule", study, "--cron", "--at", "18:05")[1].startswith("5 18 * * * ")
    assert quantbag("schedule", write_study(tmp_path / "%TEMP%", BARS))[0] == 2
    assert quantbag("schedule", study, "--cron", "--launchd")[0] == 2


def test_a_study_of_mutual_funds_is_scheduled_after_their_prices(quantbag, tmp_path):
    minutes = []
    for ticker in ("SPY", "VFINX"):
        (study := tmp_path / "study.toml").write_text(f'tickers = ["{ticker}"]')
        minute, hour = map(int, quantbag("schedule", study, "--cron")[1].split()[:2])
        minutes.append(60 * hour + minute)
    assert (minutes[1] - minutes[0]) % 1440 == 330
