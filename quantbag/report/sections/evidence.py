"""Whether luck, or a fault in the data, could have done it."""

from collections.abc import Iterator
from math import isnan

from quantbag.evidence.diagnosis import Diagnosis
from quantbag.report import figures
from quantbag.report.figures import GAIN, RATIO, SHARE, T_VALUE, p_value, shortened, yes_no
from quantbag.report.page import Page
from quantbag.report.parts import Facts, Figure, Fold, Part, Section
from quantbag.report.tables import MODEL, Column, Table, table_of
from quantbag.study import BENCHMARK, Result, views
from quantbag.words import counted, listed


def answer(page: Page, model: str) -> str:
    challenges = page.result.challenges
    n_raised = (challenges["model"] == model).sum()
    failed = views.failed_challenges(page.result, model)
    if failed:
        doubts = f"It fails {counted(len(failed), 'challenge')}: {listed(failed)}."
    elif n_raised:
        doubts = f"It fails no challenge, of {n_raised} raised."
    else:
        doubts = "The checks raised no doubt about its prices, fills or forecasts."
    return f"{_test_of_alpha(page, model)} {doubts}"


def _test_of_alpha(page: Page, model: str) -> str:
    name = shortened(model)
    p = page.figure(model, "alpha_p_adjusted")
    alpha = page.figure(model, "alpha")
    is_short = page.result.evidence.diagnosis[model] == Diagnosis.too_short
    if isnan(p) or isnan(alpha) or is_short:
        return f"The alpha of {name} cannot be judged on these bars."
    t = T_VALUE(page.figure(model, "alpha_t"))
    luck = (
        f"The chance that luck gives as much in {counted(page.result.evidence.trials, 'trial')} "
        f"is {p_value(p)}."
    )
    if page.holds_verdict:
        return f"When the record began, the alpha of {name} had a t of {t}. {luck}"
    t_needed = page.figure(model, "t_needed")
    bar = "" if isnan(t_needed) else f", where {T_VALUE(t_needed)} is needed"
    return f"{name} has an alpha of {figures.alpha(alpha)} a year, at t {t}{bar}. {luck}"


def parts(page: Page) -> Iterator[Part]:
    result = page.result
    yield Facts(list(_facts(page)))
    yield Figure(_alphas(page), "wide marked")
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
    if evidence.confirms_from:
        counted_from = "only those that were confirmed on the sealed bars"
    elif result.run_id:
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


def _alphas(page: Page) -> Table:
    columns = [
        MODEL,
        Column("alpha", "Alpha a year", figures.alpha, interval=True),
        Column("beta", "Beta", RATIO),
        Column("alpha_t", "t", T_VALUE),
        Column("t_needed", "t needed", T_VALUE),
        Column("alpha_p", "p, alone", p_value),
        Column("alpha_p_adjusted", "p, all trials", p_value),
        Column("detectable_alpha", "Detectable alpha", SHARE),
        Column("gross_alpha", "Alpha before costs", figures.alpha),
        Column("gross_alpha_t", "Its t", T_VALUE),
        Column("edge", "Edge", yes_no),
    ]
    reading = (
        "Net return less beta times that of an always-long account with the same tickers, sizing "
        "and costs. A model can have alpha and lose money. A true alpha of the detectable size is "
        "found four times in five."
    )
    if page.holds_verdict:
        reading += (
            " The alphas run to the last bar; t, p and the edge are as when the record began."
        )
    return table_of("The verdict's test", reading, page.result.evidence.returns, columns)


def _challenges(result: Result) -> Table:
    columns = [
        MODEL,
        Column("challenge", "Challenge"),
        Column("passed", "Passed", yes_no),
        Column("alpha", "Alpha without it", figures.alpha),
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
        Column("alpha", "Alpha a year", figures.alpha),
        Column("alpha_t", "t", T_VALUE),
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
        Column("dm_t", "t", T_VALUE),
        Column("dm_p", "p", p_value),
    ]
    reading = "Diebold-Mariano tests of squared error. A negative t favours the first model."
    table = page.result.evidence.pairs
    if page.pinned:
        table = table[(table[["model", "rival"]] == page.best).any(axis=1)]
        reading += " These are the best model's; summary.json has every pair."
    return table_of("Model against model", reading, table, columns)


SECTION = Section("evidence", "Evidence", 90, answer, parts)
