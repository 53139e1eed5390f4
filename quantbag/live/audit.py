"""Checking a signal log, and going on from one that cannot be mended."""

from dataclasses import dataclass
from pathlib import Path

from quantbag import clock
from quantbag.errors import StorageError
from quantbag.live.log import SignalLog, open_log
from quantbag.live.signals import Publication, Recovery
from quantbag.live.status import status_of, statuses, step_lock
from quantbag.storage import write_atomically, writing


@dataclass(frozen=True)
class Audit:
    """What a check of one log found."""

    log: str
    files: int
    signals: int
    digest: str
    """It covers the newest file and all before it."""
    faults: list[str]
    notes: list[str]


def audit(root: Path, name: str | None = None) -> list[Audit]:
    """Check a study's log, or every log in the workspace. Nothing is written."""
    if name:
        logs = [open_log(root, name)]
    else:
        place = root / "data" / "signals"
        folders = {path for path in place.glob("*") if path.is_dir()}
        folders |= {head.with_suffix("") for head in place.glob("*.head")}
        with_status = [open_log(root, status.name) for status in statuses(root)]
        known = {log.folder: log for log in with_status}
        logs = [known.get(folder) or SignalLog(folder) for folder in sorted(folders)]
    if not any(log.count or log.faults for log in logs):
        raise _no_log(root, name)
    return [_audit(log) for log in logs]


def recover(root: Path, name: str) -> Audit:
    """End the study's records, so that its next step begins another.

    No file is changed or removed but the head.
    """
    with step_lock(root, name):
        log = open_log(root, name)
        if not (log.count or log.faults):
            raise _no_log(root, name)
        if log.faults:
            _keep_reported_signals(root, name, log)
        if log.faults or not isinstance(log.entries[-1], Recovery):
            log.append(Recovery(recovered_at=clock.now().floor("s"), faults=log.faults))
        log.seal()
        return _audit(log)


def recovery_note(recovery: Recovery) -> str:
    faults = f" Its faults then: {'; '.join(recovery.faults)}." if recovery.faults else ""
    return (
        f"The log was recovered on {recovery.recovered_at:%Y-%m-%d}, which ended every earlier "
        f"record.{faults}"
    )


def _audit(log: SignalLog) -> Audit:
    notes = [recovery_note(entry) for entry in log.of_kind(Recovery)]
    if not (log.is_sealed or log.faults):
        notes.append(
            "It is not sealed, so a loss of its newest files would not show. The next update "
            "seals it."
        )
    signals = sum(len(entry.signals) for entry in log.of_kind(Publication))
    return Audit(log.folder.name, log.count, signals, log.digest, log.faults, notes)


def _keep_reported_signals(root: Path, name: str, log: SignalLog) -> None:
    """Copy the last report's signals: they may be all that is left, and a step replaces them."""
    last = status_of(root, name)
    if not (last and last.folder):
        return
    reported = root / last.folder / "signals.csv"
    if reported.is_file():
        copy = log.folder / f"signals-before-{log.count + 1:06}.csv"
        with writing(copy):
            write_atomically(copy, reported.read_bytes())


def _no_log(root: Path, name: str | None) -> StorageError:
    return StorageError(
        f"{root} holds no signal log{f' of {name}' if name else ''}. `quantbag update` begins one; "
        "check the study's name and the workspace."
    )
