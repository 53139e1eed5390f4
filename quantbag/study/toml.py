"""Reading the text of a study file, within limits that no real study comes near."""

import re
import tomllib
from pathlib import Path
from typing import Any

from quantbag.errors import StudyError

MAX_FILE_BYTES = 1_000_000
MAX_DEPTH = 30
MAX_DIGITS = 100
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.){0,99}+"|'[^'\n]{0,99}+')"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+){{{3 * MAX_DEPTH}}}")
"""``tomllib`` takes memory in the square of a key's dots, so a key of many is refused first."""


def read_toml(file: Path) -> dict[str, Any]:
    """Read a study file into a table of settings."""
    text = _read_text(file)
    if _LONG_KEY.search(text):
        raise _too_deep(file)
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise StudyError(
            f"{file} is not valid TOML: {error}{_faulty_line(text, error)}. Write key = value, "
            "with plain spaces, text in straight quotes, a point for decimals and / in paths. "
            "Price files go after --prices."
        ) from None
    except RecursionError:
        raise _too_deep(file) from None
    except ValueError:  # Python's own limit on the digits of an integer
        raise _too_long(file) from None
    _check_limits(file, table)
    return table


def _read_text(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise StudyError(
            f"Cannot read the study file {file}: {error.strerror}. Check the path."
        ) from None
    if len(content) > MAX_FILE_BYTES:
        raise StudyError(
            f"{file} is over 1 MB, too large for a study file. Price files go after --prices."
        )
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise StudyError(
            f"{file} is not UTF-8 text (at byte {error.start}). Save it as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _faulty_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Quote the line that an error names, if it names one."""
    place = re.search(r"at line (\d+), column \d+\)$", str(error))
    if not place:
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    return f" in {line[:80]!a}"


def _check_limits(file: Path, table: dict[str, Any]) -> None:
    """Refuse deep nesting and vast numbers, going down a level at a time."""
    level: list[Any] = [table]
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for item in level:
            if isinstance(item, dict):
                below.extend(item.values())
            elif isinstance(item, list):
                below.extend(item)
            elif isinstance(item, int) and abs(item) >= 10**MAX_DIGITS:
                raise _too_long(file)
        level = below
    if level:
        raise _too_deep(file)


def _too_deep(file: Path) -> StudyError:
    return StudyError(
        f"{file} nests lists or tables over {MAX_DEPTH} deep. Remove the spare brackets or dots."
    )


def _too_long(file: Path) -> StudyError:
    return StudyError(f"{file} has a whole number of over {MAX_DIGITS} digits. Shorten it.")
