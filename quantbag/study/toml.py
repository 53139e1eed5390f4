"""Reading the text of a study file, within limits that no real study comes near."""

import re
import tomllib
from pathlib import Path
from typing import Any

from quantbag.errors import StudyError

MAX_FILE_BYTES = 1_000_000
MAX_DEPTH = 30
MAX_DIGITS = 100
_LONG_KEY = re.compile(
    rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.){{0,99}}+"|'[^'\n]{{0,99}}+')[ \t]*+){{{3 * MAX_DEPTH}}}"""
)
"""``tomllib`` takes memory in the square of the number of a key's dots, so such a key is looked for
beforehand.
"""


def read_toml(file: Path) -> dict[str, Any]:
    too_deep = StudyError(
        f"{file} nests lists or tables over {MAX_DEPTH} deep. Remove the spare brackets or dots."
    )
    too_long = StudyError(f"{file} has a whole number of over {MAX_DIGITS} digits. Shorten it.")
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise StudyError(
                f"{file} is over 1 MB, too large for a study file. Price files go after --prices."
            )
        text = content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
        if _LONG_KEY.search(text):
            raise too_deep
        table = tomllib.loads(text)
    except OSError as error:
        raise StudyError(
            f"Cannot read the study file {file}: {error.strerror}. Check the path."
        ) from None
    except UnicodeDecodeError as error:
        raise StudyError(
            f"{file} is not UTF-8 text (at byte {error.start}). Save it as UTF-8."
        ) from None
    except tomllib.TOMLDecodeError as error:
        lines = text.split("\n")
        place = "".join(
            f" in {lines[int(n) - 1][:80]!a}"
            for n in re.findall(r"at line (\d+), column \d+\)$", str(error))
        )
        raise StudyError(
            f"{file} is not valid TOML: {error}{place}. Write key = value, with plain spaces, "
            "text in straight quotes, a point for decimals and / in paths. Price files go after "
            "--prices."
        ) from None
    except RecursionError:
        raise too_deep from None
    except ValueError:  # Python's own limit on the digits of an integer
        raise too_long from None
    level: list[Any] = [table]
    for _ in range(MAX_DEPTH):
        if any(isinstance(item, int) and abs(item) >= 10**MAX_DIGITS for item in level):
            raise too_long
        holders = (
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        )
        level = [item for holder in holders for item in holder]
    if level:
        raise too_deep
    return table
