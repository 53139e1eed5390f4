"""The text that has cron or systemd run a command every day."""

import datetime as dt
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from quantbag.errors import QuantbagError
from quantbag.storage import safe_name

LONGEST_CRON_COMMAND = 990


def crontab(command: Sequence[str], times: Sequence[dt.time], log: Path) -> str:
    """A line for each time of day. Output is appended to ``log``."""
    run = " ".join(map(_for_cron, command))
    text = f"mkdir -p {_for_cron(str(log.parent))} && {run} >> {_for_cron(str(log))} 2>&1"
    if (size := len(text.encode())) > LONGEST_CRON_COMMAND:
        raise QuantbagError(
            f"The command would be {size:,} bytes long, and cron reads {LONGEST_CRON_COMMAND}. "
            "Use shorter paths, a file of holdings, or --systemd."
        )
    return "\n".join(f"{time.minute} {time.hour} * * * {text}" for time in times)


def systemd(command: Sequence[str], times: Sequence[dt.time], name: str) -> str:
    """A user's service and its timer, each under a comment that names its file. Status 75 is tried again."""
    unit = f"quantbag-{safe_name(name)}"
    # systemd expands variables in the arguments, but not in the program's path.
    words = [_for_systemd(command[0]), *(_for_systemd(word).replace("$", "$$") for word in command[1:])]
    calendar = "\n".join(f"OnCalendar=*-*-* {time:%H:%M}:00" for time in times)
    return f"""\
# ~/.config/systemd/user/{unit}.service
[Unit]
Description=quantbag update of {safe_name(name)}
StartLimitIntervalSec=4h
StartLimitBurst=6

[Service]
Type=oneshot
ExecStart={" ".join(words)}
Restart=on-failure
RestartPreventExitStatus=1 2
RestartSec=30min

# ~/.config/systemd/user/{unit}.timer
# Start it with: systemctl --user enable --now {unit}.timer
[Unit]
Description=Daily quantbag update of {safe_name(name)}

[Timer]
{calendar}
Persistent=true

[Install]
WantedBy=timers.target"""


def _for_cron(word: str) -> str:
    """cron ends a command at a bare %, and some crons halve doubled backslashes, so each is quoted on its own."""
    parts = filter(None, re.split(r"([%\\])", _on_one_line(word)))
    return "".join(r"\%" if part == "%" else shlex.quote(part) for part in parts)


def _for_systemd(word: str) -> str:
    escaped = _on_one_line(word).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return word if re.fullmatch(r"[\w/.=-]+", word) else f'"{escaped}"'


def _on_one_line(word: str) -> str:
    if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", word):
        raise QuantbagError(f"{word!r} holds a character that a schedule cannot. Rename it.")
    return word
