"""Whether luck, or a fault in the data, could have done it."""

from collections.abc import Iterator
from math import isnan

from quantbag.report import figures
from quantbag.report.figures import GAIN, RATIO, SHARE, p_value, shortened, yes_no
from quantbag.report.page import Page
from quantbag.report.parts import Facts, Figure, Fold, Part, Section
from quantbag.report.tables import MODEL, Column, Table, table_of
from quantbag.study import BENCHMARK, Result, views
from quantbag.words import counted, listed


def answer(page: Page, model: str) -> str:
    result = page.result
    name = shortened(model)
    p = page.figure(model, "alpha_p_adjusted")
    if p >= 0 and not isnan(page.figure(model, "alpha")):
        sentences = [
            f"{name} has an alpha of {GAIN(page.figure(model, 'alpha'))} a year "
            f"(t {RATIO(page.figure(model, 'alpha_t'))}). The chance that luck gives as much in "
            f"{counted(result.evidence.trials, 'trial')} is {p_value(p)}."
        ]
    else:
        sentences = [f"The alpha of {name} cannot be tested on these bars."]
    challenges = result.challenges[result.challenges["model"] == model]
    failed = challenges.loc[~challenges["passed"], "challenge"]
    if len(failed):
        sentences.append(f"It fails {counted(len(failed), 'challenge')}: {listed(failed)}.")
    elif len(challenges):
        sentences.append(f"It fails no challenge, of {len(challenges)} raised.")
    else:
        sentences.append("The checks raised no doubt about its prices, fills or forecasts.")
    return " ".join(sentences)


def parts(page: Page) -> Iterator[Part]:
    result = page.result
    yield Facts(list(_facts(page)))
    yield Figure(_alphas(result), "wide marked")
    yield Figure(_challenges(result), "wide")
    yield Figure(page.plots["stress"], "tall")
    yield Figure(page.plots["shuffles"], "tall")
    others = [
        Figure(_reruns(result), "wide"),
        Figure(_sharpes(result), "wide"),
        Figure(_pairs(page), "wide narrow"),
    ]
    yield Fold("Tests that the verdict does not use", others)


def _facts(page: Page) -> Iterator[tuple[str, str]]:
    result = page.result
    evidence = result.evidence
    when = "" if page.counted_at is None else f", as of {figures.moment(page.counted_at)}"
    counted_from = "only those of this call, as no workspace kept a record"
    if result.run_id:
        counted_from = "every distinct model and setting run in this workspace"
    yield "Trials", f"{evidence.trials:,}{when}: {counted_from}. The more, the higher the bar."
    if not page.holds_verdict:
        yield "Next try", evidence.next_try
    if evidence.pbo >= 0:
        meaning = (
            "how often the best trial in half of the bars is no better than the median in the "
            "other half. Picking at random gives about 50%."
        )
        yield "Overfitting", f"{figures.ROUND_SHARE(evidence.pbo)}: {meaning}"
    if not result.stress:
        changes = "other seeds, refit dates, delays, costs and shuffled prices"
        yield "Stress", f"Not run. `quantbag stress` repeats the study with {changes}."
    elif len(result.stress.shuffled):
        runs = f"{counted(len(result.stress.shuffled), 'run')} on shuffled prices"
        yield (
            "Shuffles",
            f"The permutation p-value is {p_value(result.stress.p_value)}, from {runs}.",
        )


def _alphas(result: Result) -> Table:
    columns = [
        MODEL,
        Column("alpha", "Alpha a year", GAIN, interval=True),
        Column("beta", "Beta", RATIO),
        Column("alpha_t", "t", RATIO),
        Column("alpha_p", "p, alone", p_value),
        Column("alpha_p_adjusted", "p, all trials", p_value),
        Column("detectable_alpha", "Detectable alpha", SHARE),
        Column("edge", "Edge", yes_no),
    ]
    reading = (
        "Net return less beta times that of an always-long account with the same tickers, sizing "
        "and costs. A model can have alpha and lose money. A true alpha of the detectable size is "
        "found four times in five."
    )
    return table_of("The verdict's test", reading, result.evidence.returns, columns)


def _challenges(result: Result) -> Table:
    columns = [
        MODEL,
        Column("challenge", "Challenge"),
        Column("passed", "Passed", yes_no),
        Column("alpha", "Alpha without it", GAIN),
        Column("alpha_p_adjusted", "p, all trials", p_value),
        Column("total_return", "Total return without it", GAIN),
        Column("worth", "Return that rests on it", GAIN),
        Column("doubt", "In doubt", prose=True),
        Column("remedy", "What would settle it", prose=True),
    ]
    reading = (
        "Each is a doubt about the inputs, and the figures are of the same weights without what is "
        "in doubt. A model that fails one has no edge. Passing is no praise: a model with no edge "
        "to lose passes a rerun."
    )
    return table_of("Challenges", reading, result.challenges, columns)


def _reruns(result: Result) -> Table:
    columns = [
        MODEL,
        Column("variant", "Rerun"),
        Column("total_return", "Total return", GAIN),
        Column("sharpe", "Sharpe", RATIO),
        Column("max_drawdown", "Max drawdown", SHARE),
        Column("alpha", "Alpha a year", GAIN),
        Column("alpha_t", "t", RATIO),
    ]
    table = views.reruns(result)
    reading = "None of them counts as a trial."
    if (table["test"] == "paths").any():
        reading += " A path's fits saw other parts of the history, later ones included."
    return table_of("Every rerun", reading, table, columns)


def _sharpes(result: Result) -> Table:
    columns = [
        MODEL,
        Column("mean", "Mean return a year", GAIN, interval=True),
        Column("sharpe", "Sharpe", RATIO, interval=True),
        Column("psr", "Probabilistic Sharpe", SHARE),
        Column("dsr", "Deflated Sharpe", SHARE),
        Column("min_track_years", "Track record needed, years", figures.TENTHS),
    ]
    reading = (
        "The confidence that the true ratio is above zero (probabilistic), and above the best that "
        "luck gives (deflated). Holding a rising market can pass both."
    )
    return table_of("Tests of the Sharpe ratio", reading, result.summary.drop(BENCHMARK), columns)


def _pairs(page: Page) -> Table:
    columns = [
        MODEL,
        Column("rival", "Against"),
        Column("dm_t", "t", RATIO),
        Column("dm_p", "p", p_value),
    ]
    reading = "Diebold-Mariano tests of squared error. A negative t favours the first model."
    table = page.result.evidence.pairs
    if page.pinned:
        table = table[(table[["model", "rival"]] == page.best).any(axis=1)]
        reading += " These are the best model's; summary.json has every pair."
    return table_of("Model against model", reading, table, columns)


SECTION = Section("evidence", "Evidence", 90, answer, parts)
