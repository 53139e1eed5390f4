"""What a study needs of memory, and what the machine has. Sizes are in bytes.

The needs are fitted to measured peaks and lean low, so that a study that would have run is not
refused.
"""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from quantbag.errors import StudyError
from quantbag.forecast import Feature, Learner
from quantbag.forecast.features import assembly
from quantbag.forecast.fitting import large
from quantbag.forecast.models import abilities
from quantbag.market import MarketData
from quantbag.study.spec import Spec

ROOT = Path("/")
TOO_SMALL_TO_CHECK = 100_000
"""Cells of forecasts. Asking the system for its free memory would take longer than the study."""
BYTES_A_BAR = 130
"""For each bar of each ticker: its label and its row."""
BYTES_A_BAR_A_MODEL = 200
"""For each bar of each ticker: one model's forecasts, books and tables."""
_CGROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}
"""By cgroup controller (versions 2 and 1): the file of its limit, and its figure of use."""


def available() -> float:
    """The memory that this process could take without swapping or being killed, or infinity."""
    figures = [math.inf, *_room_in_groups()]
    with suppress(AttributeError, ValueError, OSError):
        figures.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError):
        figures.append(1024 * _figure(ROOT / "proc/meminfo", "MemAvailable:"))
    return max(min(figures), 0)


def _room_in_groups() -> Iterator[float]:
    """Yield the room under the limit of each cgroup that holds this process, as in a container."""
    with suppress(OSError):
        for line in (ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller not in _CGROUP_FILES:
                continue
            limit, used = _CGROUP_FILES[controller]
            innermost = Path(name.lstrip("/"))
            for group in (innermost, *innermost.parents):
                folder = ROOT / "sys/fs/cgroup" / controller / group
                with suppress(OSError, ValueError):  # It has no such file, or the limit is "max".
                    yield int((folder / limit).read_text()) - _figure(folder / "memory.stat", used)


def _figure(file: Path, name: str) -> int:
    match = re.search(rf"^{name}\s+(\d+)", file.read_text(), re.MULTILINE)
    if not match:
        raise OSError(f"{file} has no {name}")
    return int(match[1])


def bytes_for_fit(learner: Learner, n_rows: int, n_features: int) -> int:
    """Estimate the memory that one fit needs."""
    if large.is_binned(learner, n_rows):
        bytes_a_value = 1
    elif abilities.is_tree_ensemble(learner.estimator):
        bytes_a_value = 12  # the value, its order, and their copies
    else:
        bytes_a_value = 20  # a double or two
    return n_rows * (bytes_a_value * n_features + 100)


def check(
    spec: Spec, market: MarketData, sharing: Mapping[tuple[Feature, ...], Mapping[str, Learner]]
) -> None:
    """Refuse a study that cannot fit, before any of its work.

    A function or a table counts as one feature.
    """
    n_cells = market.eligibility.has_bar.size
    if not sharing and n_cells * len(spec.models) < TOO_SMALL_TO_CHECK and not spec.memory_gb:
        return
    bars = (market.eligibility.has_bar & market.eligibility.member).sum(axis=1)
    n_rows = int(bars.sum())
    if spec.pooled:
        trained = int(bars[-(spec.window or len(bars)) :].sum())
    else:
        trained = min(spec.window or n_rows, len(bars))
    if isinstance(spec.holdout, float):
        trained = int(trained * (1 - spec.holdout))
    # Some arrays cover every cell of the panel, and others only the rows that count.
    size = (n_cells + n_rows) // 2
    needs = {"its forecasts and books": BYTES_A_BAR_A_MODEL * len(spec.models) * size}
    fitted_here = sharing if spec.scheduler is None else {}
    for features, learners in fitted_here.items():
        width = _width(features)
        matrix_bytes = min(4 * n_rows * width, assembly.SPILL_BYTES)
        for name, learner in learners.items():
            fit = f"a fit of {name!r} to {trained:,} rows of {width} features"
            needs[fit] = matrix_bytes + bytes_for_fit(learner, trained, width)
    what = max(needs, key=needs.__getitem__)
    need = BYTES_A_BAR * size + needs[what]
    room = budget(spec)
    if need > room:
        raise StudyError(
            f"This study of {market.traded!r} needs about {need / 1e9:.2g} GB more memory, mostly "
            f"for {what}, and {'memory_gb allows' if spec.memory_gb else 'the machine has'} "
            f"{room / 1e9:.2g} GB. Use fewer tickers, years or models at a time. To make a fit "
            "smaller, set a window, use fewer features, use the built-in trees with their "
            "default max_bins, or use a scheduler. To try anyway, set memory_gb higher."
        )


def budget(spec: Spec) -> float:
    """The memory that a study may plan on."""
    return spec.memory_gb * 1e9 if spec.memory_gb else available()


def _width(features: Sequence[Feature]) -> int:
    return sum(len(feature.columns) or 1 for feature in features)
