"""The commands that look after a signal log."""

import re
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from quantbag.cli import terminal
from quantbag.cli.options import DEFAULT_STUDY, Json, Workspace
from quantbag.errors import QuantbagError, StorageError
from quantbag.storage import user_path, workspace_root

if TYPE_CHECKING:
    from quantbag.live.audit import Audit

STUDY = "[STUDY.toml|NAME]"


def verify(
    study: Annotated[
        str | None, Argument(metavar=STUDY, help="Default: every log in the workspace.")
    ] = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Check that no published signal was changed or lost. The status is 2 if one was."""
    from quantbag.live.audit import audit

    audits = audit(workspace_root(workspace), study and _name_of(study))
    if as_json:
        terminal.show_json(list(map(asdict, audits)))
    else:
        for log_audit in audits:
            _show(log_audit)
    damaged = [log_audit.log for log_audit in audits if log_audit.faults]
    if damaged:
        raise StorageError(
            f"The signal log of {', '.join(damaged)} is damaged. Restore data/signals from a "
            "backup. Failing that, `quantbag recover` keeps every file and lets a new record "
            "begin."
        )


def recover(
    study: Annotated[
        str | None, Argument(metavar=STUDY, help="Default: the workspace's study.toml.")
    ] = None,
    workspace: Workspace = None,
) -> None:
    """Go on from a damaged or mistaken signal log.

    It ends the record, erases nothing, and shows in every report.
    """
    from quantbag.live import audit

    root = workspace_root(workspace)
    _show(audit.recover(root, _name_of(study or str(root / DEFAULT_STUDY))))
    terminal.show("The next update begins a new record.")


def name_in(broken: Path) -> str:
    """The name that a study file probably has."""
    text = ""
    with suppress(OSError, ValueError), broken.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(10_000).partition("\n[")[0]
    named = re.search(r"""(?m)^\s*name\s*=\s*(["'])(.+?)\1""", text)
    return named[2] if named else broken.stem


def _name_of(study: str) -> str:
    """The name of a study, or of the one in a file, even if that no longer loads."""
    from quantbag.api import Study

    if not study.lower().endswith(".toml"):
        return study
    try:
        return Study.from_file(study).name
    except QuantbagError:
        return name_in(user_path(study))


def _show(audit: "Audit") -> None:
    state = "DAMAGED" if audit.faults else f"intact. Digest: {audit.digest}"
    terminal.show(f"{audit.log}: {audit.files:,} files, {audit.signals:,} signals, {state}")
    for fault in audit.faults:
        terminal.show(f"  Fault: {fault}.")
    for note in audit.notes:
        terminal.show(f"  Note: {note}")
