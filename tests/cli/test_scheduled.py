import json
import re
import resource
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from quantbag.cli import main
from quantbag.live.index import index_entries
from quantbag.live.schedule import crontab
from tests.scheduled import check_records, command, daily_bars, survive_kills, write_study

BARS = daily_bars(110)
AWKWARD = 'my 100% $HOME\'s "x" \\%\\\\'


@pytest.fixture
def cli(capsys):
    def cli(*arguments):
        with pytest.raises(SystemExit) as end:
            main([*map(str, arguments)])
        return end.value.code, *capsys.readouterr()

    return cli


def as_cron_runs(line):
    """crontab(5): the command follows five fields, ends at a bare %, and has each \\% made a %."""
    text = line.split(maxsplit=5)[5]
    assert not re.search(r"(?<!\\)%", text)
    return ["env", "-i", "/bin/sh", "-c", text.replace("\\%", "%")]


@pytest.mark.slow
def test_a_growing_file_with_orders(cli, workspace):
    study = write_study(workspace, BARS[:101])
    assert cli("run", study)[0] == 0
    assert "small/report.html" in (workspace / "reports" / "index.html").read_text()
    status, out, err = cli(
        "update", study, "--capital", "1e4", "--holdings", "aaa=1000", "--holdings", "TSLA=3"
    )
    assert status == 0
    assert re.search(r"forest +AAA +2015-05-28 LATE .* 1,000 +sell", out)
    assert "TSLA (3)" in out
    assert all(re.match(r"\d{4}-\d\d-\d\dT\S+ (INFO|WARNING) ", line) for line in err.splitlines())

    write_study(workspace, BARS[:102])
    (workspace / "reports" / "small" / "mine.txt").write_text("keep")
    printed = json.loads(cli("update", study, "--json", "--capital", "1e4")[1])
    (signal,), (order,) = printed["signals"], printed["orders"]
    assert (signal["time"], printed["published"], printed["fits"]["computed"]) == (
        "2015-05-29",
        1,
        0,
    )
    assert order["shares"] == int(signal["weight"] * 1e4 / BARS["close"].iloc[101])
    saved = json.loads((workspace / "reports" / "small" / "summary.json").read_text())
    assert saved["sentence"] == printed["sentence"] == out.splitlines()[0]
    assert {name: saved["forward"][name] for name in printed["forward"]} == printed["forward"]
    assert saved["forward"].keys() - printed["forward"].keys() == {"files", "holds_verdict"}
    assert (workspace / "reports" / "small" / "mine.txt").read_text() == "keep"
    check_records(workspace, BARS.index[100:102])

    study.write_text("name = 'small'\nlags = ")
    assert cli("update", study)[0] == 2
    assert "not valid TOML" in index_entries(workspace)[0].status
    assert "not valid TOML" in (workspace / "reports" / "index.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["update", "--holdings", "A=1"], "needs --capital"),
        (["update", "--capital", "0"], "positive"),
        (["update", "--follow", "nobody"], "nobody"),
        (["schedule", "--at", "6pm"], "24-hour"),
        (["schedule", "--workspace", "a\nb"], "Rename"),
        (["schedule", "--workspace", "long/" * 100], "cron reads"),
    ],
)
def test_bad_flags_do_nothing(cli, workspace, arguments, words):
    status, out, err = cli(arguments[0], write_study(workspace, BARS), *arguments[1:])
    assert (status, out) == (2, "")
    assert words in err
    assert not (workspace / "data").exists()


def test_a_study_that_has_ended_is_not_scheduled(cli, workspace):
    status, out, err = cli("schedule", write_study(workspace, BARS, end="2015-06-01"))
    assert (status, out) == (2, "")
    assert "end = 2015-06-01" in err


@pytest.mark.slow
def test_the_crontab_line_runs_twice_at_once_in_an_empty_environment(cli, tmp_path, monkeypatch):
    root = tmp_path / "my 100% study"
    write_study(root, BARS)
    (root / "held.csv").write_text("ticker,shares\nTSLA,3\n")
    monkeypatch.chdir(root)
    monkeypatch.delenv("QUANTBAG_WORKSPACE")
    _, line, _ = cli(
        "schedule", "small.toml", "--at", "18:05", "--capital", "5000", "--holdings", "held.csv"
    )
    assert line.startswith("5 18 * * * ")
    assert not (root / "data").exists()
    both = [subprocess.Popen(as_cron_runs(line), cwd=tmp_path) for _ in range(2)]
    assert sorted(each.wait() for each in both) == [
        0,
        75,
    ]  # The second finds the study busy, or the file stale.
    check_records(root, BARS.index[-1:])
    assert "TSLA (3)" in (root / "data" / "logs" / "small.log").read_text()


def test_any_word_reaches_the_command_unchanged(tmp_path):
    line = crontab(["/bin/echo", AWKWARD], [pd.Timestamp(0).time()], tmp_path / AWKWARD / "log")
    subprocess.run(as_cron_runs(line), check=True)
    assert (tmp_path / AWKWARD / "log").read_text() == AWKWARD + "\n"


def test_the_timer_is_valid(cli, tmp_path):
    study = write_study(tmp_path / AWKWARD, BARS)
    text = cli("schedule", study, "--systemd", "--at", "18:05", "--at", "7:00")[1]
    start = re.search(r"ExecStart=(.*)", text)[1]
    assert not re.search(r"[%$]", re.sub(r"%%|\$\$", "", start))
    words = shlex.split(start.replace("%%", "%").replace("$$", "$"))
    assert (words[0], words[5]) == (sys.executable, str(study))
    units = re.split(r"(?m)^# ~/.config/systemd/user/(.*)\n", text)[1:]
    for name, content in zip(units[::2], units[1::2], strict=True):
        (tmp_path / name).write_text(content)
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is absent")
    checked = subprocess.run(
        ["systemd-analyze", "verify", *units[::2]], cwd=tmp_path, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stderr) == (0, "")


@pytest.mark.slow
def test_kills_lose_and_double_nothing(workspace):
    survive_kills(workspace, 2)


@pytest.mark.slow
@pytest.mark.parametrize("largest_file", [0, 100_000])
def test_a_full_disk_keeps_the_last_report(cli, workspace, largest_file):
    study, page = (
        write_study(workspace, BARS[:102]),
        workspace / "reports" / "small" / "report.html",
    )
    cli("update", study, "--end", BARS.index[100].date())
    before, limits = page.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file and len(before) // 2, limits[1]))
    try:
        status = cli(*command(study)[3:])[0]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (status, page.read_bytes()) == (2, before)
    assert cli("update", study, "--end", BARS.index[101].date())[0] == 0
    check_records(workspace, BARS.index[100:102])
