"""Run each guide, and renew its picture and the printed output beneath its code:
``python docs/guides/refresh.py``.
"""

import contextlib
import io
import os
import re
import tempfile
import textwrap
from pathlib import Path

from PIL import Image

CODE_AND_OUTPUT = re.compile(
    r"^(```python\n(.*?)^```\n)(\n```text\n.*?^```\n)?", re.DOTALL | re.MULTILINE
)


def refresh(guide: Path) -> None:
    names = {"__name__": "__main__"}

    def run(block: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(block[2], names)
        lines = [textwrap.fill(line, 100) + "\n" for line in printed.getvalue().splitlines()]
        return block[1] + (f"\n```text\n{''.join(lines)}```\n" if lines else "")

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        guide.write_text(CODE_AND_OUTPUT.sub(run, guide.read_text()))
        with Image.open(f"{guide.stem}.png") as picture:
            picture.convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(
                guide.with_suffix(".png"), optimize=True
            )


if __name__ == "__main__":
    os.environ.pop("QUANTBAG_WORKSPACE", None)  # Each guide counts its trials in a new folder.
    for page in sorted(Path(__file__).resolve().parent.glob("*.md")):
        refresh(page)
