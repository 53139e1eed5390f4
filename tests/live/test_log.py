"""Damage to the signal log is seen, and a recovery erases nothing."""

import json
import shutil
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantbag.errors import StorageError
from quantbag.live.audit import audit, recover
from quantbag.live.log import SignalLog
from quantbag.live.signals import Publication
from quantbag.study.former_defaults import with_former_defaults
from tests.scheduled import DAYS, STUDY

pytestmark = pytest.mark.slow


@pytest.fixture
def step(step):
    """With the trades of release 0.1.0, so that its log can be faked."""
    return lambda row: step(row, with_former_defaults(STUDY, "0.1.0"))


@pytest.fixture
def log(step, workspace):
    for row in (100, 101, 102):
        step(row)
    return workspace / "data" / "signals" / "study"


def edit(path, place, value):
    """Change a cell of the file's first signal."""
    stored = json.loads(path.read_text())
    stored["signals"][0][place] = value
    path.write_text(json.dumps(stored))


def as_format_1(log):
    for path in log.iterdir():
        stored = json.loads(path.read_text())
        old = {key: stored[key] for key in ("identity", "published_at", "opening", "signals")}
        path.write_text(json.dumps({"format": 1} | old))
    log.with_suffix(".head").unlink()
    shutil.rmtree(log.parents[1] / "status")


def contents(log):
    return {path: path.read_bytes() for path in log.glob("*.json")}


DAMAGE = {
    "cut short": (
        lambda log: (log / "000001.json").write_text('{"format": 1, "sig'),
        "000001.json cannot be read",
    ),
    "a gap": (lambda log: (log / "000002.json").unlink(), "000002.json is missing"),
    "newest gone": (
        lambda log: [(log / f"00000{n}.json").unlink() for n in (2, 3)],
        "2.json to 000003.json are miss",
    ),
    "newest and head gone": (
        lambda log: [path.unlink() for path in (log / "000003.json", log.with_suffix(".head"))],
        "000003.json is missing",
    ),
    "all gone": (shutil.rmtree, "000001.json to 000003.json are missing"),
    "a weight": (lambda log: edit(log / "000002.json", 4, 0.25), "000002.json was changed"),
    "the newest weight": (
        lambda log: edit(log / "000003.json", 4, 0.25),
        "000003.json was changed",
    ),
    "a bad date": (
        lambda log: edit(log / "000002.json", 0, "2015-13-45"),
        "000002.json cannot be read",
    ),
    "a copy": (
        lambda log: shutil.copy(log / "000001.json", log / "000002.json"),
        "or an earlier file was changed",
    ),
}


@pytest.mark.parametrize(("damage", "words"), DAMAGE.values(), ids=DAMAGE)
def test_damage_stops_the_steps_until_a_recovery_that_erases_nothing(
    step, workspace, log, damage, words
):
    (workspace / "reports" / "study" / "signals.csv").write_text("as last reported")
    damage(log)
    before = contents(log)
    assert words in "; ".join(audit(workspace)[0].faults)
    with pytest.raises(StorageError, match=words):
        step(103)
    assert contents(log) == before

    assert recover(workspace, "study") == recover(workspace, "study")
    forward = step(103).forward
    assert before.items() <= contents(log).items()
    assert (log / "signals-before-000004.csv").read_text() == "as last reported"
    assert (forward.first_bar, audit(workspace)[0].faults) == (DAYS[103], [])
    assert words in forward.notes[0]


def test_a_backup_mends_the_log(step, workspace, log):
    kept = (log / "000003.json").read_bytes()
    (log / "000003.json").unlink()
    assert audit(workspace)[0].faults
    (log / "000003.json").write_bytes(
        json.dumps(json.loads(kept), indent=2).replace("\n", "\r\n").encode()
    )
    assert (step(103).forward.record, audit(workspace)[0].files) == (1, 4)


def test_a_log_put_back_to_an_earlier_day_does_not_pass_for_missed_days(
    step, workspace, log, tmp_path_factory
):
    backup = shutil.copytree(log.parent, tmp_path_factory.mktemp("backup") / "signals")
    step(103)
    shutil.rmtree(log.parent)
    shutil.copytree(backup, log.parent)
    with pytest.raises(StorageError, match=r"000004\.json is missing"):
        step(104)
    shutil.rmtree(log.parent)
    assert [len(step(row).forward.signals) for row in (104, 105)] == [1, 2]


def test_a_format_1_verdict_that_lost_a_figure_is_a_message(step, log):
    as_format_1(log)
    (log / "000001.json").write_text(
        (log / "000001.json").read_text().replace('"alpha_t"', '"alpha"')
    )
    with pytest.raises(StorageError, match=r"000001\.json cannot be read"):
        step(103)


def test_a_kill_before_the_head_is_written_is_no_damage(step, workspace, log):
    head = log.with_suffix(".head").read_bytes()
    step(103)
    log.with_suffix(".head").write_bytes(head)
    assert "not sealed" in audit(workspace)[0].notes[0]
    assert step(103).published == 0
    assert (audit(workspace)[0].faults, audit(workspace)[0].notes) == ([], [])


@pytest.mark.parametrize("row", [102, 103], ids=["nothing new", "a new bar"])
def test_a_format_1_log_goes_on_and_is_sealed(step, workspace, log, row):
    as_format_1(log)
    before = contents(log)
    forward = step(row).forward
    assert (forward.record, forward.signals["time"].tolist()) == (1, list(DAYS[100 : row + 1]))
    assert before.items() <= contents(log).items()
    edit(log / "000001.json", 4, 0.25)
    assert "000003.json or an earlier file was changed" in audit(workspace)[0].faults


def test_a_bad_date_in_a_format_1_log_is_a_message(step, log):
    as_format_1(log)
    edit(log / "000002.json", 0, "yesterday")
    with pytest.raises(StorageError, match=r"000002\.json"):
        step(103)


@pytest.mark.parametrize("first", [False, True], ids=["within a record", "as its first bar"])
def test_a_future_signal_that_0_1_0_published_stays_and_counts_for_nothing(
    step, workspace, log, first
):
    as_format_1(log)
    if first:
        for number in (2, 3):
            (log / f"00000{number}.json").unlink()
    newest = max(log.iterdir())
    newest.write_text(
        newest.read_text().replace(f'"{DAYS[100 if first else 102].date()}"', '"2042-06-02"')
    )
    done = step(103)
    assert (done.published, done.forward.record, done.signals["time"].tolist()) == (
        1,
        1 + first,
        [DAYS[103]],
    )
    assert done.forward.signals["time"].dt.year.tolist()[-2:] == [2042, 2015]
    assert "2042-06-02" in done.forward.notes[0]


@given(st.integers(1, 3), st.integers(0, 10**6), st.sampled_from(b'0123456789.-etx",:[]{} '))
def test_no_change_of_a_byte_alters_a_signal_unseen(tmp_path_factory, number, place, byte):
    signal_log = SignalLog(tmp_path_factory.mktemp("logs") / "study")
    for day in DAYS[:3]:
        signals = [
            (str(day.date()), "AAA", "forest", 0.0012345, 0.75, day.tz_localize("UTC"), False)
        ]
        signal_log.append(
            Publication(identity="a", published_at=signals[0][5], opening=None, signals=signals)
        )
    path = signal_log.folder / f"{number:06}.json"
    content = bytearray(path.read_bytes())
    content[place % len(content)] = byte
    path.write_bytes(content)
    with suppress(StorageError):
        again = SignalLog(signal_log.folder)
        again.check()
        assert [entry.signals for entry in again.entries] == [
            entry.signals for entry in signal_log.entries
        ]
