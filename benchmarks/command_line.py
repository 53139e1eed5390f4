"""What the benchmarks' command lines share."""

import argparse
from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def parser_of(description: str, parts: Collection[str] = ()) -> argparse.ArgumentParser:
    """Make a parser that takes ``--quick``, and the names of any ``parts``; by default, all."""

    def part(name: str) -> str:
        if name not in parts:
            raise argparse.ArgumentTypeError(f"{name!r} is none of {', '.join(parts)}")
        return name

    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="at a tiny size, to see that it runs")
    if parts:
        parser.add_argument("parts", nargs="*", type=part, default=list(parts), metavar="PART")
    return parser


def is_installed(library: str) -> bool:
    """Say whether a peer is installed, and print that it is skipped if not."""
    is_found = find_spec(library) is not None
    if not is_found:
        print(f"  {library}: skipped, as it is not installed")
    return is_found
