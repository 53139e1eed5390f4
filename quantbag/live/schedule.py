"""The text that has cron, systemd, launchd or Windows' Task Scheduler run a command every day."""

import datetime as dt
import plistlib
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from xml.sax.saxutils import escape

from quantbag.errors import QuantbagError
from quantbag.storage import safe_name

LONGEST_CRON_COMMAND = 990


def crontab(command: Sequence[str], times: Sequence[dt.time], log: Path) -> str:
    """A line for each time of day. Output is appended to ``log``."""
    run = " ".join(map(_for_cron, command))
    text = f"mkdir -p {_for_cron(str(log.parent))} && {run} >> {_for_cron(str(log))} 2>&1"
    size = len(text.encode())
    if size > LONGEST_CRON_COMMAND:
        raise QuantbagError(
            f"The command would be {size:,} bytes long, and cron reads {LONGEST_CRON_COMMAND}. "
            "Use shorter paths, a file of holdings, or --systemd."
        )
    return "\n".join(f"{time.minute} {time.hour} * * * {text}" for time in times)


def systemd(command: Sequence[str], times: Sequence[dt.time], name: str) -> str:
    """A user's service and its timer, each under a comment that names its file.

    Status 75 is tried again.
    """
    unit = f"quantbag-{safe_name(name)}"
    # systemd expands variables in the arguments, but not in the program's path.
    words = [
        _for_systemd(command[0]),
        *(_for_systemd(word).replace("$", "$$") for word in command[1:]),
    ]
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


def launchd(command: Sequence[str], times: Sequence[dt.time], name: str) -> str:
    """A macOS launch agent.

    A time that passes while the machine sleeps is made up when it wakes. What is printed before the
    command has opened its own log, as when Python cannot start, goes to ``~/Library/Logs``: launchd
    drops it otherwise, and that folder always exists.
    """
    label = f"quantbag.{safe_name(name)}"
    errors = _on_one_line(str(Path.home() / "Library" / "Logs" / f"{label}.log"))
    agent = {
        "Label": label,
        "StandardOutPath": errors,
        "StandardErrorPath": errors,
        "ProgramArguments": list(map(_on_one_line, command)),
        "StartCalendarInterval": [{"Hour": time.hour, "Minute": time.minute} for time in times],
    }
    return _in_ascii(plistlib.dumps(agent).decode().rstrip())


def task_scheduler(command: Sequence[str], times: Sequence[dt.time], name: str) -> str:
    """A Windows task, for ``schtasks /create /xml``.

    It runs on batteries too, and makes up a time that it missed.

    It names no encoding, since cmd and PowerShell each write their own when they redirect it to a
    file.
    """
    program, arguments = (
        subprocess.list2cmdline(map(_on_one_line, words)) for words in (command[:1], command[1:])
    )
    for text in (program, arguments):
        variable = re.search(r"%\w+%", text)
        if variable:
            raise QuantbagError(
                f"Task Scheduler would take {variable[0]} in {text} for a variable. Rename it."
            )
    triggers = "".join(
        f"""
    <CalendarTrigger>
      <StartBoundary>{dt.date.today()}T{time:%H:%M}:00</StartBoundary>
      <ScheduleByDay><DaysInterval>1</DaysInterval></ScheduleByDay>
    </CalendarTrigger>"""
        for time in times
    )
    return _in_ascii(f"""\
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo>
    <Description>Daily quantbag update of {safe_name(name)}</Description>
  </RegistrationInfo>
  <Triggers>{triggers}
  </Triggers>
  <Settings>
    <MultipleInstancesPolicy>IgnoreNew</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <StartWhenAvailable>true</StartWhenAvailable>
  </Settings>
  <Actions>
    <Exec>
      <Command>{escape(program)}</Command>
      <Arguments>{escape(arguments)}</Arguments>
    </Exec>
  </Actions>
</Task>""")


def _in_ascii(xml: str) -> str:
    """Any console and any redirection passes ASCII on unchanged."""
    return xml.encode("ascii", "xmlcharrefreplace").decode()


def _for_cron(word: str) -> str:
    """cron ends a command at a bare %, and some crons halve doubled backslashes, so each is quoted
    on its own.
    """
    parts = filter(None, re.split(r"([%\\])", _on_one_line(word)))
    return "".join(r"\%" if part == "%" else shlex.quote(part) for part in parts)


def _for_systemd(word: str) -> str:
    escaped = _on_one_line(word).replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    return word if re.fullmatch(r"[\w/.=-]+", word) else f'"{escaped}"'


def _on_one_line(word: str) -> str:
    if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", word):
        raise QuantbagError(f"{word!r} holds a character that a schedule cannot. Rename it.")
    return word
