"""The charts and the page of a screen of features."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from quantbag.report import figures
from quantbag.report.figures import RATIO, ROUND_SHARE, TENTHS, WHOLE
from quantbag.report.palette import nth_pen
from quantbag.report.parts import Bullets, Figure, Part
from quantbag.report.plain_page import save_page
from quantbag.report.shapes import TIME, ZERO, Axis, Grid, Plot, Series, Shape, line, plot
from quantbag.report.tables import Column, Table, table_of
from quantbag.study.screening.findings import Findings
from quantbag.words import counted

MOST_LINES = 6
MOST_IN_A_GRID = 12
IC = figures.number(3, sign=True)
SIGNED_T = figures.number(1, sign=True)
BASIS_POINTS = figures.number(1, scale=1e4, sign=True)
COLUMNS = [
    Column("feature", "Feature"),
    Column("horizon", "Bars", WHOLE),
    Column("rank_ic", "Rank IC", IC),
    Column("rank_ic_t", "t", SIGNED_T),
    Column("p_adjusted", "p, all tests", figures.p_value),
    Column("stability", "Years agreeing", ROUND_SHARE),
    Column("spread_without_doubts", "Spread, bp", BASIS_POINTS),
    Column("turnover", "Turnover", ROUND_SHARE),
    Column("break_even_bps", "Break-even, bp", TENTHS),
    Column("coverage", "Coverage", ROUND_SHARE),
    Column("added_t", "t added", SIGNED_T),
    Column("finding", "Finding"),
]


def cumulative_ic(screen: Findings, features: Sequence[str], horizon: int) -> Plot:
    series = [
        line(name, nth_pen(place), screen.ic[name, horizon].astype(float).dropna().cumsum())
        for place, name in enumerate(features)
    ]
    reading = "The sum of each date's IC. A feature that keeps working is a straight slope."
    title = f"Cumulative IC over {counted(horizon, 'bar')}"
    return plot(title, reading, series, TIME, Axis("Sum of IC"), ZERO)


def ic_by_horizon(screen: Findings, features: Sequence[str], horizon: int) -> Plot:
    table = screen.summary.pivot(index="feature", columns="horizon", values="rank_ic")
    reading = "Skill that lasts over longer spans can be traded more slowly, and so more cheaply."
    return _dotted("IC against horizon", reading, table.loc[features], "Horizon (bars)", "Rank IC")


def quantiles(screen: Findings, features: Sequence[str], horizon: int) -> Plot:
    table = 1e4 * screen.quantiles.xs(horizon, level="horizon").loc[features]
    title = f"Return by quantile over {counted(horizon, 'bar')}"
    reading = "Above the mean and before costs, from the lowest values to the highest."
    return _dotted(title, reading, table, "Quantile", "bp")


def _dotted(title: str, reading: str, table: pd.DataFrame, across: str, unit: str) -> Plot:
    """A line with dots for each row of a table whose columns are whole numbers."""
    series: list[Series] = []
    for place, (name, values) in enumerate(table.iterrows()):
        joined = line(str(name), nth_pen(place), values.dropna())
        series += [joined, replace(joined, label="", pen=nth_pen(place, width=7), dots=True)]
    places = table.columns.to_numpy(float)
    pad = 0.04 * (places[-1] - places[0]) or 1.0
    ticks = {place: f"{place:g}" for place in places[:: len(places) // 20 + 1]}
    x = Axis(across, "count", limits=(places[0] - pad, places[-1] + pad), ticks=ticks)
    return plot(title, reading, series, x, Axis(unit), ZERO)


def ic_by_year(screen: Findings, features: Sequence[str], horizon: int) -> Grid:
    table = screen.by_year.xs(horizon, level="horizon").loc[features]
    title = f"IC by year over {counted(horizon, 'bar')}"
    reading = "A steady feature keeps its colour from year to year."
    return Grid(title, reading, "Feature", table, figures.number(2, sign=True))


def correlations(screen: Findings, features: Sequence[str], horizon: int) -> Grid:
    reading = "The mean rank correlation. Features near 0 say different things."
    table = screen.correlations.loc[features, features]
    return Grid("Correlations", reading, "Feature", table, RATIO)


CHARTS: dict[str, tuple[Callable[[Findings, Sequence[str], int], Shape], int]] = {
    "cumulative_ic": (cumulative_ic, MOST_LINES),
    "ic_by_horizon": (ic_by_horizon, MOST_LINES),
    "quantiles": (quantiles, MOST_LINES),
    "ic_by_year": (ic_by_year, MOST_IN_A_GRID),
    "correlations": (correlations, MOST_LINES),
}
"""By name: what makes it, and the most features that it shows unless told."""


def chart(
    screen: Findings, name: str, features: Sequence[str] = (), horizon: int | None = None
) -> Shape:
    """Make a chart, by default of the best clusters' strongest features."""
    make, most = CHARTS[name]
    strongest = _strongest(screen)
    horizon = horizon or int(screen.summary["horizon"].iloc[0])
    return make(screen, list(features) or strongest["feature"].head(most).tolist(), horizon)


def _strongest(screen: Findings) -> pd.DataFrame:
    return screen.summary.dropna(subset="rank_ic").drop_duplicates("cluster")


def _table(title: str, reading: str, rows: pd.DataFrame, more: Sequence[Column]) -> Table:
    finding = rows["significant"].map({True: "significant", False: None})
    rows = rows.assign(finding=finding.mask(rows["likely_leak"], "likely leak"))
    is_mixed = rows["across"].nunique() > 1
    across = [Column("across", "Across")] if is_mixed else []
    return table_of(title, reading, rows, [*COLUMNS, *across, *more])


def save(screen: Findings, folder: Path) -> Path:
    sizes = screen.summary.groupby("cluster")["feature"].nunique()
    strongest = _strongest(screen)
    clusters = _table(
        "The strongest of each cluster",
        "The IC is the rank correlation of a feature with the returns that followed. The spread is "
        "the top quantile's return less the bottom's, without doubtful moves, and the break-even "
        "is the cost a trade that would use it up. The t added is that of what the other clusters "
        "leave unexplained.",
        strongest.assign(size=strongest["cluster"].map(sizes)),
        [Column("size", "Features", WHOLE)],
    )
    everything = _table(
        "Every feature at every horizon",
        "A cluster is named after its strongest feature.",
        screen.summary,
        [Column("cluster", "Cluster")],
    )
    sections: dict[str, list[Part]] = {
        "What stands out": [Figure(clusters, "wide", "summary")],
        "Does it last?": [
            Figure(chart(screen, "cumulative_ic"), "wide"),
            Figure(chart(screen, "ic_by_year"), "wide", "by_year"),
        ],
        "Could it be traded?": [
            Figure(chart(screen, "quantiles"), saved="quantiles"),
            Figure(chart(screen, "ic_by_horizon")),
        ],
        "Do they differ?": [Figure(chart(screen, "correlations"), "wide", "correlations")],
        "All tests": [Figure(everything, "wide", "summary")],
        "Notes": [Bullets(screen.notes)],
    }
    pairs = screen.correlations.rename_axis(columns="other").stack().rename("correlation")
    tables = {
        "summary": screen.summary,
        "by_year": screen.by_year.reset_index(),
        "quantiles": screen.quantiles.reset_index(),
        "correlations": pairs.reset_index(),
    }
    return save_page(folder / "screen.html", "Screen", screen.sentence, sections, tables)
