"""Running a sweep's variants, and judging them all at once."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, overload
from weakref import WeakValueDictionary

from quantbag import clock
from quantbag.evidence import Look, Trial, Verdict, wording
from quantbag.evidence.assessment import strongest
from quantbag.evidence.contest import Contest
from quantbag.evidence.diagnosis import Diagnosis
from quantbag.forecast import Learner
from quantbag.market import MarketData
from quantbag.market.derived import Recent
from quantbag.study.backtest import comparator_store
from quantbag.study.conclusion import STORED_FIGURES, Said, entry_of, result_of, stored_summary
from quantbag.study.execution.fitting import Progress
from quantbag.study.identity import identities
from quantbag.study.market_data import find_market_data
from quantbag.study.resolve import resolve
from quantbag.study.result.result import Result
from quantbag.study.run import Run, run_study
from quantbag.study.scorecards import Scorecard, scorecard
from quantbag.study.spec import Spec
from quantbag.study.sweep import Variant
from quantbag.workspace.registry import Entry, Registry

KEPT_RESULTS = 8
"""How many of the results that were opened last stay in memory."""


@dataclass(frozen=True, eq=False)
class _Scored:
    """What is kept of a variant's run."""

    reopen: Callable[[], Run]
    identify: Callable[[str], str]
    """Digests a model's strategy."""
    cards: list[Scorecard]
    entry: Entry | None


@dataclass(frozen=True)
class Standing:
    """How a variant fared among all the trials."""

    verdict: Verdict
    rows: dict[str, dict[str, Any]]
    """By model: its figures, ``diagnosis`` and ``verdict``."""
    weakness: tuple[bool, bool, bool, float]
    """The least is the best variant: an edge, long enough to judge, not ruined, the least p."""


class Batch(Sequence[Result]):
    """The results of a sweep, each built when it is asked for."""

    def __init__(
        self,
        variants: Sequence[Variant],
        prices: Any,
        root: Path | None,
        progress: Progress | None,
        finish: Callable[[Result], Result],
    ) -> None:
        """Run, record and judge the variants. ``finish`` readies a result for the user."""
        self._finish = finish
        self._scored = []
        for run in _runs(variants, prices, root):
            self._scored.append(_score(run, is_recorded=root is not None))
            if progress:
                progress(len(self._scored), len(variants))
        self._counted_at = clock.now()
        self._run_ids: list[int | None] = [None] * len(self._scored)
        self._contests = self._record(Registry(root)) if root else self._among_themselves()
        self._open: WeakValueDictionary[int, Result] = WeakValueDictionary()
        self._recent: deque[Result] = deque(maxlen=KEPT_RESULTS)
        judged = [self._judge(number, is_recorded=root is not None) for number in range(len(self))]
        self.standings = [standing for standing, _ in judged]
        if root:
            summaries = zip(self._run_ids, judged, strict=True)
            Registry(root).conclude({int(run or 0): summary for run, (_, summary) in summaries})

    def __len__(self) -> int:
        return len(self._scored)

    @overload
    def __getitem__(self, number: int) -> Result: ...
    @overload
    def __getitem__(self, number: slice) -> list[Result]: ...
    def __getitem__(self, number: int | slice) -> Result | list[Result]:
        if isinstance(number, slice):
            return [self[one] for one in range(len(self))[number]]
        number = range(len(self))[number]
        result = self._open.get(number)
        if result is None:
            run = self._scored[number].reopen()
            result = result_of(run, self._contests[number], self._run_ids[number])
            result = self._finish(replace(result, counted_at=self._counted_at))
            self._open[number] = result
            self._recent.append(result)
        return result

    def _record(self, registry: Registry) -> list[Contest]:
        """Record the variants as one look, and give each its contest."""
        records = registry.record_together([one.entry for one in self._scored if one.entry])
        self._run_ids = [record.run_id for record in records]
        first = records[0]
        contest = Contest.of((), first.others, first.look, first.n_trials, span=self._shortest)
        by_look = {id(first.look): contest}
        for record in records:
            if id(record.look) not in by_look:
                by_look[id(record.look)] = contest.in_look(record.look)
        return [by_look[id(record.look)] for record in records]

    def _among_themselves(self) -> list[Contest]:
        """Judge the variants as the first look and all the trials, as with no workspace."""
        cards = [(one, card) for one in self._scored for card in one.cards]
        n_alike = Counter(card.fit.p for _, card in cards)
        distinct: dict[object, Trial] = {}
        for one, card in cards:
            # Only models with equal p-values can be one trial, and telling takes time.
            key: object = card
            if n_alike[card.fit.p] > 1:
                key = one.identify(card.model), card.trial.digest()
            distinct[key] = card.trial
        contest = Contest.of((), distinct.values(), Look(), len(distinct), span=self._shortest)
        return [contest] * len(self)

    @property
    def _shortest(self) -> Trial:
        """The trial whose dates the others are likeliest to cover."""
        trials = (card.trial for one in self._scored for card in one.cards)
        return min(trials, key=lambda trial: len(trial.returns))

    def _judge(self, number: int, is_recorded: bool) -> tuple[Standing, dict[str, Any]]:
        """Give a variant's standing, and what the registry keeps of it.

        Only one that clears the hurdle has to face the challenges, as a whole result.
        """
        contest = self._contests[number]
        cards = self._scored[number].cards
        cases = [card.case(contest.hurdle) for card in cards]
        best = strongest(cases)
        verdict = best.verdict
        best_model = best.model
        sentence = wording.verdict(best, len(cases), contest.n_trials) if is_recorded else ""
        diagnoses = {card.model: card.diagnosis_if_short_of_hurdle.value for card in cards}
        if any(case.significant for case in cases):
            evidence = self[number].evidence
            verdict = evidence.verdict
            best_model = evidence.best
            sentence = evidence.sentence
            diagnoses = evidence.diagnosis.to_dict()
        rows: dict[str, dict[str, Any]] = {}
        for card, case in zip(cards, cases, strict=True):
            diagnosis = diagnoses[card.model]
            is_outdone = verdict == Verdict.edge and diagnosis != Diagnosis.edge
            rows[card.model] = card.figures | {
                "alpha_p_adjusted": contest.hurdle.adjusted(case.fit.p),
                "t_needed": case.t_needed,
                "diagnosis": diagnosis,
                "verdict": Verdict.no_edge.value if is_outdone else verdict.value,
            }
        weakness = verdict != Verdict.edge, best.short, best.bars.ruined, best.fit.p
        standing = Standing(verdict, rows, weakness)
        if not is_recorded:
            return standing, {}
        figures = {
            model: {name: row[name] for name in (*STORED_FIGURES, "diagnosis")}
            for model, row in rows.items()
        }
        said = Said(verdict.value, sentence, best_model, contest.hurdle.look.number)
        return standing, stored_summary(contest.n_trials, figures, said)


def _runs(variants: Sequence[Variant], prices: Any, root: Path | None) -> Iterator[Run]:
    """Run each variant. Those that read the same data, or fit the same models, do so once."""
    markets: dict[object, MarketData] = {}
    comparators: dict[object, Recent] = {}
    fitted: dict[object, Run] = {}
    for variant in variants:
        spec = variant.spec
        if variant.forecast_key in fitted:
            yield _with_book_of(spec, fitted[variant.forecast_key])
            continue
        if variant.data_key not in markets:
            markets[variant.data_key] = find_market_data(spec, prices, root)
            comparators[variant.data_key] = comparator_store(markets[variant.data_key].traded)
        run = run_study(spec, markets[variant.data_key], root)
        backtest = replace(run.backtest, shared_comparators=comparators[variant.data_key])
        run = replace(run, backtest=backtest)
        if all(model.is_fitted or model.combines for model in spec.models):
            fitted[variant.forecast_key] = _untraded(run)
        yield run


def _with_book_of(spec: Spec, run: Run) -> Run:
    """A run's forecasts, under a study that differs only in how it trades them."""
    spec = resolve(spec, run.market)
    positions = {model.name: spec.positions_of(model) for model in spec.models}
    backtest = replace(run.backtest, positions=positions, costs=spec.costs, cash=spec.cash)
    return replace(run, spec=spec, backtest=backtest)


def _score(run: Run, is_recorded: bool) -> _Scored:
    trials = run.backtest.trials
    cards = [scorecard(run, model, with_trading=is_recorded) for model in trials]
    entry = entry_of(run, trials) if is_recorded else None
    identify = partial(_identity, run.spec, run.forecasting.learners)
    return _Scored(_reopener(run), identify, cards, entry)


def _identity(spec: Spec, learners: Mapping[str, Learner], model: str) -> str:
    return identities(spec, learners)[model]


def _reopener(run: Run) -> Callable[[], Run]:
    """Keep as little of a run as will give it again, quickly and exactly.

    A user's code is never called again, since it may have changed.
    """
    spec = run.spec
    if any(callable(positions.rule) for positions in run.backtest.positions.values()):
        return lambda: run
    only_formulas = all(model.unfitted and model.traits.is_built_in for model in spec.models)
    reads_more = spec.volatility_model or spec.neutralise or spec.sample_weight
    if only_formulas and isinstance(spec.target, str) and not reads_more:
        return partial(run_study, spec, run.market, None)
    return partial(_untraded, _untraded(run))


def _untraded(run: Run) -> Run:
    """The same run, with its books yet to be worked out."""
    return replace(run, backtest=replace(run.backtest))
