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
from quantbag.market import MarketData
from quantbag.study.spec import Spec

ROOT = Path("/")
FOR_A_BAR = 130
FOR_A_MODEL = 200
"""For each bar of each ticker: the labels and the rows, and then each model's forecasts, books and
tables.
"""
_LIMITS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}
"""By a control group's controller, in versions 2 and 1: the file of its limit, and its figure of
what is in use.
"""


def available() -> float:
    """What this process could still take without swapping or being killed; infinite where the
    system does not say.
    """
    figures = [math.inf, *_room_in_groups()]
    with suppress(AttributeError, ValueError, OSError):
        figures.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError):
        figures.append(1024 * _figure(ROOT / "proc/meminfo", "MemAvailable:"))
    return max(min(figures), 0)


def _room_in_groups() -> Iterator[float]:
    """Under the limit of each control group that holds this process, as a container or a batch job
    has.
    """
    with suppress(OSError):
        for line in (ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            for group in (
                (Path(name.lstrip("/")), *Path(name.lstrip("/")).parents)
                if controller in _LIMITS
                else ()
            ):
                (limit, used) = _LIMITS[controller]
                folder = ROOT / "sys/fs/cgroup" / controller / group
                with suppress(OSError, ValueError):  # It has no such file, or the limit is "max".
                    yield int((folder / limit).read_text()) - _figure(folder / "memory.stat", used)


def _figure(file: Path, name: str) -> int:
    found = re.search(rf"^{name}\s+(\d+)", file.read_text(), re.MULTILINE)
    if not found:
        raise OSError(f"{file} has no {name}")
    return int(found[1])


def for_a_fit(learner: Learner, n_rows: int, n_features: int) -> int:
    """A feature takes a byte in bins; a value, its order and their copies when exact; and a double
    or two elsewhere.
    """
    a_value = (
        1
        if large.is_binned(learner, n_rows)
        else 12
        if large.is_tree_ensemble(learner.estimator)
        else 20
    )
    return n_rows * (a_value * n_features + 100)


def check(
    spec: Spec, market: MarketData, sharing: Mapping[tuple[Feature, ...], Mapping[str, Learner]]
) -> None:
    """Refuse a study that cannot fit, before any of its work.

    A function or a table counts as one feature.
    """
    bars = (market.eligibility.has_bar & market.eligibility.member).sum(axis=1)
    n_cells = market.traded.close.size
    n_rows = int(bars.sum())
    trained = (
        int(bars[-(spec.window or len(bars)) :].sum())
        if spec.pooled
        else min(spec.window or n_rows, len(bars))
    )
    trained = int(trained * (1 - spec.holdout)) if isinstance(spec.holdout, float) else trained
    needs = {"its forecasts and books": FOR_A_MODEL * len(spec.models) * (n_cells + n_rows) // 2}
    for features, learners in sharing.items():
        width = _width(features)
        for name, learner in learners.items() if spec.scheduler is None else ():
            held = min(4 * n_rows * width, assembly.SPILL_BYTES)
            needs[f"a fit of {name!r} to {trained:,} rows of {width} features"] = held + for_a_fit(
                learner, trained, width
            )
    what = max(needs, key=needs.__getitem__)
    need = FOR_A_BAR * (n_cells + n_rows) // 2 + needs[what]
    if need > (room := budget(spec)):
        raise StudyError(
            f"This study of {market.traded!r} needs about {need / 1e9:.2g} GB more memory, mostly "
            f"for {what}, and {'memory_gb allows' if spec.memory_gb else 'the machine has'} "
            f"{room / 1e9:.2g} GB. Use fewer tickers, years or models at a time. To make a fit "
            "smaller, set a window, use fewer features, use the built-in trees with their "
            "default max_bins, or use a scheduler. To try anyway, set memory_gb higher."
        )


def budget(spec: Spec) -> float:
    return spec.memory_gb * 1e9 if spec.memory_gb else available()


def _width(features: Sequence[Feature]) -> int:
    return sum(len(feature.columns) or 1 for feature in features)
