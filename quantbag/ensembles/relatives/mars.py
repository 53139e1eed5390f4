"""Multivariate adaptive regression splines (MARS)."""

from itertools import product
from numbers import Integral, Real
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import _fit_context
from sklearn.utils._param_validation import Interval

from quantbag.ensembles.learners import Floats, ScaledLearner, row_sums
from quantbag.ensembles.quantiles import weighted_quantiles

_NEW = 1e-9
"""The share of a column that must lie outside the span of the others for it to be added."""


class Hinge(NamedTuple):
    """max(0, side x (feature - knot))"""

    feature: int
    knot: float
    side: int


Term = tuple[Hinge, ...]


class MarsRegressor(ScaledLearner):
    """A sum of hinges and their products.

    Mirrored pairs of hinges are added greedily. Terms are then deleted one at a time, and the size
    with the least generalised cross-validation (GCV) error is kept.

    Parameters
    ----------
    max_terms
        The most terms before deletion, the constant included.
    max_degree
        The most hinges in one term; 1 gives an additive model.
    penalty
        The parameters that each knot counts as, beyond its coefficients. By default 2 for an
        additive model and otherwise 3, as in R's ``earth``.
    n_knots
        The knots tried in each feature, at quantiles from 5% to 95%.

    Attributes
    ----------
    terms_, coef_
        Each term's hinges, in the units of the data, and its coefficient.

    References
    ----------
    Friedman (1991), "Multivariate adaptive regression splines".

    Examples
    --------
    >>> x = np.repeat(np.arange(11.0), 3)
    >>> MarsRegressor().fit(x[:, None], 2 * np.maximum(x - 4, 0)).terms_
    [(), (Hinge(feature=0, knot=4.0, side=1),)]
    """

    _parameter_constraints: ClassVar = {
        **{
            name: [Interval(Integral, 1, 1000, closed="both")]
            for name in ("max_terms", "max_degree", "n_knots")
        },
        "penalty": [Interval(Real, 0, None, closed="left"), None],
    }

    def __init__(
        self,
        *,
        max_terms: int = 21,
        max_degree: int = 1,
        penalty: float | None = None,
        n_knots: int = 19,
    ) -> None:
        self.max_terms = max_terms
        self.max_degree = max_degree
        self.penalty = penalty
        self.n_knots = n_knots

    @_fit_context(prefer_skip_nested_validation=True)  # type: ignore[untyped-decorator]
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add hinges, then delete those that do not pay.

        Parameters
        ----------
        X, y
            Row x feature, and each row's target.
        sample_weight
            How much each row counts. Only the ratios matter.

        Returns
        -------
        The estimator, fitted.
        """
        _, target, weight, used = self._training_rows(X, y, sample_weight)
        features = np.asarray(X, float)[used]
        root = np.sqrt(weight)
        terms = self._grown(features, target, weight)
        design = _design(features, terms) * root[:, None]
        scale = np.linalg.norm(design, axis=0)
        kept, coefficients = self._pruned(design / scale, target * root, weight.sum())
        self.terms_ = [terms[n] for n in kept]
        self.coef_ = coefficients / scale[kept]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Sum the terms.

        Parameters
        ----------
        X
            Row x feature.

        Returns
        -------
        A value for each row.
        """
        return row_sums(_design(self._test_rows(X), self.terms_), self.coef_)

    def _grown(self, X: Floats, y: Floats, weight: Floats) -> list[Term]:
        """The forward pass: add the pair of hinges that most lowers the error, while
        there is room.
        """
        shares = np.linspace(0.05, 0.95, self.n_knots)
        knots = [np.unique(weighted_quantiles(x, weight, shares)) for x in X.T]
        root = np.sqrt(weight)
        terms: list[Term] = [()]
        basis = (root / np.linalg.norm(root))[None]  # an orthonormal span of the weighted terms
        residual = root * (y - np.average(y, weights=weight))
        negligible = 1e-12 * (residual @ residual) + 1e-24 * (weight @ y**2)
        # Friedman's end span: a hinge that only a few rows reach fits them exactly, and runs wild
        # just past them.
        end_span = min(3 + np.log2(X.shape[1] / 0.05), weight.sum() / 10)

        def hinge_pairs(parent: Term, feature: int, at: Floats) -> list[Floats]:
            """The rising and the falling hinges times ``parent``, each as knot x row."""
            scale = root * _design(X, [parent])[:, 0]
            offsets = X[:, feature] - at[:, None]
            pair = []
            for side in (1, -1):
                hinges = scale * np.maximum(side * offsets, 0)
                reaches_enough = (hinges > 0) @ weight >= end_span * (1 + 2 * len(parent))
                pair.append(hinges * reaches_enough[:, None])
            return pair

        while len(terms) + 2 <= self.max_terms:
            best_gain = float(negligible)
            best = None
            for parent, feature in product(terms, range(X.shape[1])):
                if len(parent) >= self.max_degree or any(h.feature == feature for h in parent):
                    continue
                gains = _pair_gains(hinge_pairs(parent, feature, knots[feature]), basis, residual)
                # Of gains that differ only by rounding, the first wins.
                if gains.max() > best_gain * (1 + 1e-9):
                    best_gain = float(gains.max())
                    best = (
                        parent,
                        feature,
                        knots[feature][np.argmax(gains >= best_gain * (1 - 1e-9))],
                    )
            if best is None:
                break
            parent, feature, knot = best
            n_before = len(terms)
            pair = hinge_pairs(parent, feature, np.array([knot]))
            for side, column in zip((1, -1), pair, strict=True):
                direction = _new_directions(column, basis)
                if direction.any():
                    terms.append((*parent, Hinge(feature, float(knot), side)))
                    basis = np.vstack([basis, direction])
                    residual = residual - direction[0] * (direction[0] @ residual)
            if len(terms) == n_before:
                break
        return terms

    def _pruned(self, design: Floats, y: Floats, n_rows: float) -> tuple[list[int], Floats]:
        """The backward pass: the terms to keep, and their coefficients. The constant stays."""
        penalty = self.penalty
        if penalty is None:
            penalty = 2.0 if self.max_degree == 1 else 3.0
        triangle = np.asarray(np.linalg.qr(np.column_stack([design, y]), mode="r"))
        kept = list(range(design.shape[1]))
        least_gcv = np.inf
        while True:
            inverse = np.linalg.pinv(triangle[:, kept])
            coefficients = inverse @ triangle[:, -1]
            residual = triangle[:, -1] - triangle[:, kept] @ coefficients
            error = np.sum(residual**2) + 1e-20 * (y @ y)
            n_knots = (len(kept) - 1) / 2
            freedom = 1 - (len(kept) + penalty * n_knots) / n_rows
            gcv = error / freedom**2 if freedom > 0 else np.inf
            if gcv <= least_gcv:
                least_gcv = gcv
                best = kept.copy(), coefficients
            if len(kept) == 1:
                return best
            rise_if_deleted = coefficients**2 / (inverse**2).sum(axis=1)
            del kept[1 + int(rise_if_deleted[1:].argmin())]


def _design(X: Floats, terms: list[Term]) -> Floats:
    """Rows x terms."""
    design = np.ones((len(X), len(terms)))
    for place, term in enumerate(terms):
        for feature, knot, side in term:
            design[:, place] *= np.maximum(side * (X[:, feature] - knot), 0)
    return design


def _new_directions(columns: Floats, basis: Floats, also: Floats | None = None) -> Floats:
    """What each row of ``columns`` adds to ``basis`` and to the same row of ``also``.

    Each direction has length 1, or is zero where it adds nothing.
    """
    new = columns - (columns @ basis.T) @ basis
    if also is not None:
        new -= also * np.einsum("kr,kr->k", new, also)[:, None]
    new_squared = np.einsum("kr,kr->k", new, new)
    whole_squared = np.einsum("kr,kr->k", columns, columns)
    length = np.sqrt(np.where(new_squared > _NEW * whole_squared, new_squared, np.inf))
    return np.asarray(new / length[:, None])


def _pair_gains(pair: list[Floats], basis: Floats, residual: Floats) -> Floats:
    """By knot, the fall in squared error from adding both hinges."""
    rising = _new_directions(pair[0], basis)
    falling = _new_directions(pair[1], basis, rising)
    return np.asarray((rising @ residual) ** 2 + (falling @ residual) ** 2)
