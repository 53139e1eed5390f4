"""Bagging of any scikit-learn estimator, with the forests' resampling and out-of-bag rule.

References
----------
Breiman (1996). Bagging Predictors.
Ho (1998). The Random Subspace Method for Constructing Decision Forests.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MetaEstimatorMixin,
    RegressorMixin,
    _fit_context,
    clone,
)
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import Tags, get_tags
from sklearn.utils._param_validation import HasMethods, Interval, RealNotInt, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import (
    _check_sample_weight,
    check_is_fitted,
    has_fit_parameter,
    validate_data,
)

from quantbag.ensembles.resampling import (
    Resampling,
    check_groups,
    member_seeds,
    out_of_bag,
    plan_sampling,
    row_counts,
)
from quantbag.jit import Array


@dataclass(frozen=True)
class Sample:
    """What one member is fitted to: all the rows, and how much of each it drew."""

    number: int
    X: Array
    y: Array
    weight: Array
    drawn: Array
    """Each row's draws times its weight."""
    times: Array
    n_copies: int | None
    """The rows to give a member that takes no weights; None where ``drawn`` is whole numbers."""
    rng: np.random.Generator


Member = tuple[Any, Array]
"""A fitted member, and the columns that it reads."""


class Bagging(MetaEstimatorMixin, BaseEstimator):
    """Fits the members and averages their outputs: one number a row, or one for each class.

    A relative of bagging overrides ``_fit_sample`` to change what a member sees, or
    ``_fit_members`` if each member depends on those before.
    """

    _default_member: ClassVar[type[BaseEstimator]]
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "predict"]), None],
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "max_features": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
        ],
        "bootstrap": ["boolean"],
        "bootstrap_features": ["boolean"],
        "oob_score": ["boolean"],
        "label_span": [Interval(Integral, 1, None, closed="left")],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        resampling: Resampling = "iid",
        block_length: int | None = None,
        oob_score: bool = False,
        label_span: int = 1,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.resampling = resampling
        self.block_length = block_length
        self.oob_score = oob_score
        self.label_span = label_span
        self.n_jobs = n_jobs
        self.random_state = random_state

    @_fit_context(prefer_skip_nested_validation=False)  # type: ignore[untyped-decorator]
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the members.

        Parameters
        ----------
        X, y
            Row x feature, and each row's target.
        sample_weight
            How much each row counts. Only the ratios matter.
        groups
            Each row's time, as sorted integers; on a panel, the same for all rows of a date. By
            default each has its own.

        Returns
        -------
        The estimator, fitted.
        """
        features, target = validate_data(self, X, y, **self._accepted())
        target = self._encode(target)
        weight = _check_sample_weight(
            sample_weight, features, dtype=np.float64, ensure_non_negative=True
        )
        times = check_groups(groups, len(target))
        usable = np.flatnonzero(weight)
        weight = weight / weight[usable].mean()
        plan = plan_sampling(
            len(usable),
            resampling=self.resampling,
            block_length=self.block_length,
            max_samples=self.max_samples,
            replace=self.bootstrap,
            groups=times[usable],
        )
        seeds = member_seeds(self.random_state, self.n_estimators)

        def counts_of(seed: int) -> Array:
            counts = np.zeros(len(target), np.int32)
            counts[usable] = row_counts(plan, seed)
            return counts

        def draw(number: int) -> Sample:
            n_copies = None if sample_weight is None else plan.n_draws
            rng = np.random.default_rng(seeds[number])
            drawn = counts_of(seeds[number]) * weight
            return Sample(number, features, target, weight, drawn, times, n_copies, rng)

        fitted = self._fit_members(draw)
        self.estimators_ = [member for member, _ in fitted]
        self.estimators_features_ = [columns for _, columns in fitted]
        for stale in ("oob_prediction_", "oob_score_"):
            self.__dict__.pop(stale, None)
        if self.oob_score:
            every_row = plan_sampling(len(target), groups=times)
            masks = (out_of_bag(every_row, counts_of(seed), self.label_span) for seed in seeds)
            self._score_out_of_bag(features, target, weight, masks)
        return self

    def _accepted(self) -> dict[str, Any]:
        """What input gets as far as the members, which refuse what they cannot take."""
        return {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}

    def _fit_members(self, draw: Callable[[int], Sample]) -> list[Member]:
        fit = delayed(lambda number: self._fit_sample(draw(number)))
        return list(Parallel(self.n_jobs, require="sharedmem")(map(fit, range(self.n_estimators))))

    def _fit_sample(self, sample: Sample) -> Member:
        columns = self._columns(sample)
        member = self._new_member(sample.rng)
        if has_fit_parameter(member, "sample_weight"):
            rows = np.flatnonzero(sample.drawn)
            extras = {"sample_weight": sample.drawn[rows]}
        else:
            rows = _repeated_rows(sample.drawn, sample.n_copies, sample.rng)
            extras = {}
        if has_fit_parameter(member, "groups"):
            extras["groups"] = sample.times[rows]
        return self._fit_member(member, sample.X[rows][:, columns], sample.y[rows], extras), columns

    def _columns(self, sample: Sample) -> Array:
        return np.sort(
            sample.rng.choice(
                self.n_features_in_, self._subspace_size(), replace=self.bootstrap_features
            )
        )

    def _subspace_size(self) -> int:
        if not isinstance(self.max_features, Integral):
            return max(1, int(self.max_features * self.n_features_in_))
        if self.max_features > self.n_features_in_:
            raise ValueError(
                f"max_features={self.max_features} is more than the {self.n_features_in_} "
                "feature(s)."
            )
        return int(self.max_features)

    def _template(self) -> BaseEstimator:
        return self._default_member() if self.estimator is None else self.estimator

    def _new_member(self, rng: np.random.Generator) -> BaseEstimator:
        member = clone(self._template())
        seeded = sorted(
            name for name in member.get_params() if name.rpartition("__")[2] == "random_state"
        )
        return member.set_params(**{name: int(rng.integers(2**31)) for name in seeded})

    def _score_out_of_bag(self, X: Array, y: Array, weight: Array, masks: Iterator[Array]) -> None:
        total = np.zeros((len(y), *np.shape(getattr(self, "classes_", 0))))
        voters = np.zeros(len(y))
        for member, columns, mask in zip(
            self.estimators_, self.estimators_features_, masks, strict=True
        ):
            if mask.any():
                total[mask] += self._output(member, X[mask][:, columns])
                voters += mask
        mean = (total.T / np.where(voters > 0, voters, np.nan)).T
        scored = (voters > 0) & (weight > 0)
        self.oob_prediction_ = self._for_curves(mean)
        self.oob_score_ = (
            self._metric(y[scored], mean[scored], weight[scored])
            if scored.sum() > 1
            else float("nan")
        )

    def _outputs(self, X: ArrayLike, first: int | None = None) -> Iterator[Array]:
        """The outputs of the ``first`` members, in order."""
        check_is_fitted(self)
        features = validate_data(self, X, reset=False, **self._accepted())
        members = zip(self.estimators_[:first], self.estimators_features_, strict=False)
        yield from Parallel(self.n_jobs, require="sharedmem", return_as="generator")(
            delayed(self._output)(member, features[:, columns]) for member, columns in members
        )

    def _running_means(self, X: ArrayLike, first: int | None = None) -> Iterator[Array]:
        total: Any = 0.0
        for size, output in enumerate(self._outputs(X, first), 1):
            total = total + output
            yield total / size

    def _mean(self, X: ArrayLike) -> Array:
        return deque(self._running_means(X), maxlen=1)[0]

    def member_predictions(self, X: ArrayLike) -> Array:
        """Each member's own forecast.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        Member x row. A classifier gives the probability of ``classes_[1]``; with more classes, an
        axis of them.
        """
        return np.array([self._for_curves(output) for output in self._outputs(X)])

    def staged_curve(self, X: ArrayLike, sizes: Iterable[int]) -> Array:
        """The forecast at several sizes of the ensemble, from the one fit.

        Parameters
        ----------
        X
            Row x feature.
        sizes
            Numbers of members, counted from the first. A size past the last member means them all.

        Returns
        -------
        Size x row: the mean of those members' ``member_predictions``.
        """
        check_is_fitted(self)
        wanted = list(sizes)
        if not wanted or not all(isinstance(size, Integral) and size >= 1 for size in wanted):
            raise ValueError(f"sizes must be one or more integers of at least 1, got {wanted!r}.")
        wanted = [min(size, len(self.estimators_)) for size in wanted]
        means = {
            size: mean
            for size, mean in enumerate(self._running_means(X, max(wanted)), 1)
            if size in wanted
        }
        return np.array([self._for_curves(means[size]) for size in wanted])

    def _for_curves(self, output: Array) -> Array:
        return output[:, 1] if output.shape[1:] == (2,) else output

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        member = get_tags(self._template()).input_tags
        tags.input_tags.allow_nan = member.allow_nan
        tags.input_tags.sparse = member.sparse
        return tags


def _repeated_rows(drawn: Array, size: int | None, rng: np.random.Generator) -> Array:
    """List the rows for a member that takes no weights.

    There are ``drawn`` copies of each, or ``size`` rows in proportion to it.

    All first copies come before all second copies, and so on. Blocks then stay in time order and no
    row stands beside its own copy, which a member that measures serial correlation would take for
    the real thing.
    """
    if size is not None:
        drawn = np.diff(np.floor(np.cumsum(drawn) * (size / drawn.sum()) + rng.random()), prepend=0)
    rows = np.repeat(np.arange(len(drawn)), drawn.astype(np.int64))
    copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return rows[np.argsort(copy, kind="stable")]


class BaggingRegressor(RegressorMixin, Bagging):
    """The mean of clones of any scikit-learn estimator, each fitted to its own sample.

    A member whose ``fit`` takes ``sample_weight`` gets each drawn row once, weighted by its draws;
    any other gets copies. One that takes ``groups`` gets those too, so ensembles nest. The first k
    members depend on neither ``n_estimators`` nor ``n_jobs``.

    Parameters
    ----------
    estimator, n_estimators
        The member, by default scikit-learn's tree; and their number.
    max_features, bootstrap_features
        Each member's columns, as a count or a share; and whether they are drawn with replacement.
    oob_score, label_span
        With ``oob_score``, ``oob_prediction_`` is each row's mean over the members that drew no row
        within ``label_span`` groups of it, NaN where there is none. ``oob_score_`` is the R² of the
        other rows, NaN if there are under two.
    bootstrap, max_samples, resampling, block_length, n_jobs, random_state
        As in ``RandomForestRegressor``.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = [[x] for x in range(20)], [2.0 * x - 9 for x in range(20)]
    >>> model = BaggingRegressor(LinearRegression(), resampling="stationary", random_state=0)
    >>> model.fit(X, y).predict([[20]]).round(6)
    array([31.])
    """

    _default_member = DecisionTreeRegressor

    def _encode(self, y: Array) -> Array:
        return y.astype(np.float64)

    def _fit_member(
        self, member: BaseEstimator, X: Array, y: Array, extras: dict[str, Array]
    ) -> BaseEstimator:
        return member.fit(X, y, **extras)

    def _output(self, member: BaseEstimator, X: Array) -> Array:
        return np.asarray(member.predict(X), dtype=np.float64).reshape(X.shape[0])

    def _metric(self, y: Array, mean: Array, weight: Array) -> float:
        return float(r2_score(y, mean, sample_weight=weight))

    def predict(self, X: ArrayLike) -> Array:
        """The mean of the members' forecasts.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        A value for each row.
        """
        return self._mean(X)

    def staged_predict(self, X: ArrayLike) -> Iterator[Array]:
        """Forecast after each member.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        What ``predict`` gives with the first member, the first two, and so on.
        """
        return self._running_means(X)


class BaggingClassifier(ClassifierMixin, Bagging):
    """``BaggingRegressor`` for any number of classes.

    A tie goes to the first class. A member gives no chance to a class that it never drew.
    ``oob_prediction_`` holds probabilities, shaped as in ``member_predictions``, and ``oob_score_``
    is their accuracy.

    Parameters
    ----------
    voting
        ``"soft"`` averages the members' probabilities; ``"hard"`` gives the share of their votes,
        as do members without ``predict_proba``.
    estimator, n_estimators, max_features, bootstrap_features, oob_score, label_span
        As in ``BaggingRegressor``.
    bootstrap, max_samples, resampling, block_length, n_jobs, random_state
        Likewise.

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], ["down", "down", "up", "up"]
    >>> BaggingClassifier(random_state=0).fit(X, y).predict([[0.0], [3.0]]).tolist()
    ['down', 'up']
    """

    _default_member = DecisionTreeClassifier
    _parameter_constraints: ClassVar = {
        **Bagging._parameter_constraints,
        "voting": [StrOptions({"soft", "hard"})],
    }

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        n_estimators: int = 10,
        *,
        voting: Literal["soft", "hard"] = "soft",
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        resampling: Resampling = "iid",
        block_length: int | None = None,
        oob_score: bool = False,
        label_span: int = 1,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            estimator,
            n_estimators,
            max_samples=max_samples,
            max_features=max_features,
            bootstrap=bootstrap,
            bootstrap_features=bootstrap_features,
            resampling=resampling,
            block_length=block_length,
            oob_score=oob_score,
            label_span=label_span,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.voting = voting

    def _encode(self, y: Array) -> Array:
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        # Members see the labels themselves, which their own settings, such as class_weight, may
        # name.
        return y

    def _fit_member(
        self, member: BaseEstimator, X: Array, y: Array, extras: dict[str, Array]
    ) -> BaseEstimator:
        # Many classifiers refuse a sample of one class.
        return DummyClassifier().fit(X, y) if (y == y[0]).all() else member.fit(X, y, **extras)

    def _output(self, member: BaseEstimator, X: Array) -> Array:
        output = np.zeros((X.shape[0], len(self.classes_)))
        if self.voting == "soft" and hasattr(member, "predict_proba"):
            output[:, np.searchsorted(self.classes_, member.classes_)] = member.predict_proba(X)
        else:
            output[np.arange(len(output)), np.searchsorted(self.classes_, member.predict(X))] = 1.0
        return output

    @property
    def oob_decision_function_(self) -> Array:
        """``oob_prediction_`` as rows × classes."""
        chances: Array = self.oob_prediction_
        return chances if chances.ndim == 2 else np.column_stack([1 - chances, chances])

    def _metric(self, y: Array, mean: Array, weight: Array) -> float:
        return float(accuracy_score(y, self._likeliest(mean), sample_weight=weight))

    def _likeliest(self, probabilities: Array) -> Array:
        labels: Array = self.classes_[probabilities.argmax(axis=1)]
        return labels

    def predict_proba(self, X: ArrayLike) -> Array:
        """The chance of each class.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        Row x class, in the order of ``classes_``.
        """
        return self._mean(X)

    def predict(self, X: ArrayLike) -> Array:
        """The likeliest class.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        One of ``classes_`` for each row.
        """
        return self._likeliest(self._mean(X))

    def staged_predict_proba(self, X: ArrayLike) -> Iterator[Array]:
        """The probabilities after each member.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        What ``predict_proba`` gives with the first member, the first two, and so on.
        """
        return self._running_means(X)

    def staged_predict(self, X: ArrayLike) -> Iterator[Array]:
        """The class after each member.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        What ``predict`` gives with the first member, the first two, and so on.
        """
        return map(self._likeliest, self._running_means(X))
