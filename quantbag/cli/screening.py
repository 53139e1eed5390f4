"""The command that screens features."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from quantbag.cli import terminal
from quantbag.cli.options import (
    End,
    Interval,
    Json,
    PricePaths,
    Read,
    RunOptions,
    Start,
    StudyFile,
    Tickers,
    Workspace,
)
from quantbag.errors import refusing_exits

if TYPE_CHECKING:
    from quantbag.api import Study

FOLDER = "screen"


def screen(
    study_file: StudyFile = None,
    feature: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A built-in feature or module:function. Repeatable. Default: the study's "
            "features, or alpha158 if it lists none.",
        ),
    ] = None,
    horizon: Annotated[
        list[int] | None, Option(metavar="N", help="Bars ahead. Repeatable. Default: 1, 5 and 21.")
    ] = None,
    across: Annotated[
        str | None,
        Option(metavar="WAY", help="Rank across tickers, or time. Default: tickers, from five."),
    ] = None,
    ticker: Tickers = None,
    prices: PricePaths = None,
    start: Start = None,
    end: End = None,
    interval: Interval = None,
    read: Read = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write the page. Default: reports/screen.")
    ] = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Measure how well each feature ranks later returns, with no fit and no book."""
    from quantbag import exploring, report
    from quantbag.forecast.features.indicators import STANDARD

    options = RunOptions(
        study_file, ticker, prices, start, end, interval, read, out=out, workspace=workspace
    )
    with refusing_exits(), terminal.progress_bar("Screening") as progress:
        study = options.study()
        settings: dict[str, Any] = {"across": across, "universe": study.universe}
        for name in study.model_fields_set.intersection(exploring.SCREEN_SETTINGS):
            settings[name] = getattr(study, name)
        found = exploring.screen(
            _source(study),
            feature or _features(study) or STANDARD,
            horizon or exploring.HORIZONS,
            workspace=options.root,
            progress=progress,
            **settings,
        )
    page = found.save(options.folder(FOLDER))
    report.refresh_index(options.root)
    if as_json:
        rows = json.loads(found.summary.to_json(orient="records"))
        facts = {"sentence": found.sentence, "notes": found.notes, "page": str(page)}
        terminal.show_json(facts | {"summary": rows})
        return
    terminal.show(repr(found))
    terminal.show(f"Page: {page}")


def _source(study: "Study") -> Any:
    """The study's files or its function; None where its tickers come from Yahoo."""
    if any(map(callable, study.prices)):
        return study.prices[0]
    return list(study.prices) or None


def _features(study: "Study") -> list[Any]:
    return [*study.features, *(feature for model in study.models for feature in model.features)]
