"""``screen`` and ``event_study``: ways to look at an idea short of a whole study."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from quantbag.errors import StudyError
from quantbag.forecast import Feature
from quantbag.forecast.features.indicators import STANDARD
from quantbag.settings import as_list, unknown
from quantbag.storage import user_path, workspace_root
from quantbag.study import Progress, Spec, find_market_data
from quantbag.study.screening.abnormal_returns import MODELS, EventFindings, study_events
from quantbag.study.screening.event_dates import read_events
from quantbag.study.screening.findings import Across, Findings, screen_features

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DATA_SETTINGS = ("tickers", "exclude", "start", "end", "interval", "read", "tables", "groups")
SCREEN_SETTINGS = (*DATA_SETTINGS, "currency", "fx", "fill", "vouch")
EVENT_SETTINGS = (*DATA_SETTINGS, "currency", "fx", "universe", "benchmark")
HORIZONS = (1, 5, 21)
MOST_QUANTILES = 100
LONGEST_WINDOW = 2520
PRINTED_ROWS = 15
MOST_NOTES = 8
PRINTED = {
    "rank_ic": ("IC", "{:+.3f}"),
    "rank_ic_t": ("t", "{:+.1f}"),
    "stability": ("years agreeing", "{:.0%}"),
    "spread_without_doubts": ("spread", "{:+.2%}"),
    "turnover": ("turnover", "{:.0%}"),
    "break_even_bps": ("break-even bp", "{:,.1f}"),
    "coverage": ("coverage", "{:.0%}"),
    "added_t": ("t added", "{:+.1f}"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Screen(Findings):
    """What ``screen`` found. docs/screening.md defines each figure.

    Attributes
    ----------
    summary
        A row for each ``feature`` column and ``horizon``, the strongest first.
    ic
        The rank IC: time x (feature, horizon).
    by_year, quantiles
        By (feature, horizon): each year's mean IC, and each quantile's return above the mean.
    correlations
        Feature x feature: the mean rank correlation.
    sentence, notes
        The finding in words, and what to know of the data.
    sources
        For each column, the setting of ``features`` that gives a study that column alone.

    Examples
    --------
    >>> import quantbag as qb
    >>> screen = qb.screen(qb.sample_prices(), features=["lag"], horizons=[1, 5], workspace=None)
    >>> len(screen.summary), screen.quantiles.shape
    (10, (10, 5))
    """

    def __repr__(self) -> str:
        strongest = self.summary.dropna(subset="rank_ic").drop_duplicates("cluster")
        shown = strongest.head(PRINTED_ROWS).set_index(["feature", "horizon"])
        table = shown[[]].assign(
            **{
                heading: shown[name].map(form.format, na_action="ignore")
                for name, (heading, form) in PRINTED.items()
            }
        )
        table[""] = shown["significant"].map({True: "significant", False: ""})
        table.loc[shown["likely_leak"], ""] = "likely leak"
        legend = (
            f"The strongest row of {len(shown):,} of the {len(strongest):,} clusters. The spread "
            "is the top quantile's return less the bottom's, before costs."
        )
        text = f"\n{table.reset_index().to_string(index=False, na_rep='-')}\n\n{legend}"
        return _printout(self.sentence, text if len(shown) else "", self.notes)

    def best(self, n: int = 1) -> list[Feature]:
        """Pick the strongest features, one from each cluster, for a study's ``features``.

        Parameters
        ----------
        n
            The most to pick. They need not be significant, but a likely leak is never picked.

        Returns
        -------
        The features, the strongest first.

        Examples
        --------
        >>> import quantbag as qb
        >>> screen = qb.screen(qb.sample_prices(), features=["return", "rsi"], workspace=None)
        >>> len(qb.Study(features=screen.best(2), lags=0).features)
        2
        """
        sound = self.summary[~self.summary["likely_leak"] & self.summary["rank_ic_t"].notna()]
        names = sound.drop_duplicates("cluster")["feature"].head(_whole("n", n, 1, 10**9))
        return list(dict.fromkeys(self.sources[name] for name in names))

    def plot(
        self,
        chart: str = "cumulative_ic",
        ax: "Axes | None" = None,
        *,
        features: Sequence[str] | str = (),
        horizon: int | None = None,
    ) -> "Axes":
        """Draw one of the page's charts with matplotlib.

        Parameters
        ----------
        chart
            ``cumulative_ic``, ``ic_by_horizon``, ``quantiles``, ``ic_by_year`` or ``correlations``.
        ax
            The axes to draw on; by default those of a new figure.
        features
            The columns to show; by default the strongest of each of the best clusters.
        horizon
            By default that of the strongest row.

        Returns
        -------
        The axes.

        Examples
        --------
        >>> import quantbag as qb
        >>> screen = qb.screen(qb.sample_prices(), features=["return"], workspace=None)
        >>> ax = screen.plot("quantiles", features=["return_5"], horizon=5)
        """
        from quantbag.report import screen_page
        from quantbag.report.drawing import draw

        horizons = [str(bars) for bars in sorted(self.summary["horizon"].unique())]
        _check_choice("chart", chart, list(screen_page.CHARTS))
        for name in as_list(features):
            _check_choice("feature", name, list(self.sources))
        if horizon is not None:
            _check_choice("horizon", str(horizon), horizons)
        return draw(screen_page.chart(self, chart, as_list(features), horizon), ax)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the page, and the tables as CSV files.

        Parameters
        ----------
        folder
            It is made if need be. Files that quantbag did not write are never replaced.

        Returns
        -------
        The path of ``screen.html``.

        Examples
        --------
        >>> import quantbag as qb
        >>> qb.screen(qb.sample_prices(), features=["rsi"]).save("reports/screen").name
        'screen.html'
        """
        from quantbag.report import screen_page

        return screen_page.save(self, user_path(folder))


def screen(
    prices: Any = None,
    features: Any = STANDARD,
    horizons: Sequence[int] | int = HORIZONS,
    universe: Any = None,
    *,
    quantiles: int = 5,
    across: Across | None = None,
    workspace: str | os.PathLike[str] | None = "",
    progress: Progress | None = None,
    **settings: Any,
) -> Screen:
    """Measure how well each feature ranks the returns that follow, with no fit and no book.

    Parameters
    ----------
    prices
        ``Prices``, or whatever ``load_prices`` takes.
    features, universe
        As in a study, with the same checks for looking ahead. By default, the 158 standard ones.
    horizons
        Bars from the entry fill to the exit fill.
    quantiles
        How many to sort the values into.
    across
        ``"tickers"`` ranks each date's tickers, and ``"time"`` each ticker's dates. By default a
        feature is taken through time only where it cannot rank five tickers.
    workspace, progress
        As in ``Study.run``. Sealed bars are left out. With no seal, later verdicts on these bars
        allow for every test of the screen.
    **settings
        A study's ``fill``, ``vouch``, ``tickers``, ``exclude``, ``start``, ``end``, ``interval``,
        ``read``, ``tables``, ``groups``, ``currency`` and ``fx``.

    Returns
    -------
    A ``Screen``.

    Examples
    --------
    >>> import quantbag as qb
    >>> screen = qb.screen(qb.sample_prices(), features=["rsi", "volatility"], horizons=[5])
    >>> screen.summary["significant"].tolist()
    [False, False]
    """
    bars = sorted({_whole("A horizon", horizon, 1, 10**9) for horizon in as_list(horizons)})
    if not bars:
        raise StudyError("There are no horizons. Give some, as horizons=[1, 5, 21].")
    n_quantiles = _whole("quantiles", quantiles, 2, MOST_QUANTILES)
    if across is not None:
        _check_choice("value of across", across, get_args(Across))
    spec = _spec(settings, SCREEN_SETTINGS, features=features, universe=universe)
    if not spec.features:
        raise StudyError('There are no features to screen. List some, such as "alpha158".')
    root = None if workspace is None else workspace_root(workspace)
    market = find_market_data(spec, prices, root)
    return Screen(**vars(screen_features(spec, market, bars, n_quantiles, across, root, progress)))


@dataclass(frozen=True, eq=False, repr=False)
class EventStudy(EventFindings):
    """What ``event_study`` found. Returns are fractions, and bands are of 95%.

    Attributes
    ----------
    summary
        A row for each ``kind`` of event and ``window``: ``before``, ``event`` and ``after``. It has
        the mean cumulative abnormal return, ``car``, its band from ``low`` to ``high``, and ``t``.
    curve
        A row for each kind and ``bar``: the mean ``abnormal`` return, and the ``car`` from the
        window's start with its band.
    events
        A row for each event, with its ``time``, ``ticker``, and return in each window.
    sentence, notes
        The finding in words, and what was left out.

    Examples
    --------
    >>> import quantbag as qb
    >>> dates = ["2008-09-15", "2010-05-06", "2011-08-08", "2015-08-24"]
    >>> qb.event_study(qb.sample_prices(), dates, workspace=None).summary["window"].tolist()
    ['before', 'event', 'after']
    """

    def __repr__(self) -> str:
        table = self.summary[["kind", "window", "first", "last", "car", "low", "high", "t"]]
        forms = dict.fromkeys(["car", "low", "high"], "{:+.2%}".format) | {"t": "{:+.1f}".format}
        text = table.to_string(index=False, formatters=forms, na_rep="-")
        return _printout(self.sentence, f"\n{text}\n", self.notes)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the cumulative abnormal return and its band.

        Parameters
        ----------
        ax
            The matplotlib axes to draw on; by default those of a new figure.

        Returns
        -------
        The axes.

        Examples
        --------
        >>> import quantbag as qb
        >>> ax = qb.event_study(qb.sample_prices(), ["2008-09-15"], workspace=None).plot()
        """
        from quantbag.report import event_page
        from quantbag.report.drawing import draw

        return draw(event_page.curve(self), ax)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the page, and the tables as CSV files.

        Parameters
        ----------
        folder
            As in ``Screen.save``.

        Returns
        -------
        The path of ``events.html``.

        Examples
        --------
        >>> import quantbag as qb
        >>> qb.event_study(qb.sample_prices(), ["2008-09-15"]).save("reports/lehman").name
        'events.html'
        """
        from quantbag.report import event_page

        return event_page.save(self, user_path(folder))


def event_study(
    prices: Any,
    events: Any,
    before: int = 10,
    after: int = 20,
    *,
    time: str | None = None,
    by: str | None = None,
    model: str | None = None,
    workspace: str | os.PathLike[str] | None = "",
    **settings: Any,
) -> EventStudy:
    """Measure the mean cumulative abnormal return around events.

    Its bands allow for events that share a date, or whose windows overlap.

    Parameters
    ----------
    prices
        ``Prices``, or whatever ``load_prices`` takes.
    events
        A file or a frame of tickers and dates; dates by ticker; dates for all tickers; a time x
        ticker frame of flags; or a function of ``Prices`` that gives one. Flags of opposite sign
        are two kinds. Bar 0 is the first to close on or after a date, or a time of day.
    before, after
        The bars on each side of bar 0.
    time, by
        A table's column of dates, where it has several; and one that splits its events into kinds.
    model
        Of the normal return: ``market_model``, ``market_adjusted`` or ``mean_adjusted``. By default
        the first, or the last where there is no benchmark and the events leave no peers.
    workspace
        As in ``screen``. Each kind counts as one screened test.
    **settings
        A study's ``benchmark``, ``universe``, ``tickers``, ``exclude``, ``start``, ``end``,
        ``interval``, ``read``, ``tables``, ``groups``, ``currency`` and ``fx``.

    Returns
    -------
    An ``EventStudy``.

    Examples
    --------
    >>> import quantbag as qb
    >>> def falls(prices):
    ...     return prices.close.pct_change() < -0.04
    >>> study = qb.event_study(qb.sample_prices(), falls, before=2, after=5)
    >>> study.curve["bar"].tolist()
    [-2, -1, 0, 1, 2, 3, 4, 5]
    """
    before = _whole("before", before, 0, LONGEST_WINDOW)
    after = _whole("after", after, 0, LONGEST_WINDOW)
    if model is not None:
        _check_choice("model", model, list(MODELS))
    spec = _spec(settings, EVENT_SETTINGS)
    root = None if workspace is None else workspace_root(workspace)
    market = find_market_data(spec, prices, root)
    table, notes = read_events(events, market, time, by, spec.read)
    return EventStudy(**vars(study_events(table, market, before, after, model, root, notes)))


def _spec(settings: Mapping[str, Any], allowed: Sequence[str], **more: Any) -> Spec:
    """Check settings as a study would, and refuse those that would have no effect."""
    for name in settings:
        _check_choice("setting", name, allowed)
    return Spec(**settings, **more)


def _check_choice(what: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        message = unknown(what, str(value), choices)
        raise StudyError(message[0].upper() + message[1:])


def _whole(what: str, value: Any, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise StudyError(f"{what} is {value!r}. Give a whole number from {least} to {most:,}.")
    return int(value)


def _printout(sentence: str, table: str, notes: Sequence[str]) -> str:
    lines = [sentence, table, *(f"Note: {note}" for note in notes[:MOST_NOTES])]
    if len(notes) > MOST_NOTES:
        lines.append(f"There are {len(notes) - MOST_NOTES:,} more notes.")
    return "\n".join(filter(None, lines))
