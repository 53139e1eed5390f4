"""Friedman (1991), "Multivariate Adaptive Regression Splines"."""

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
    """A sum of hinges and their products. Mirrored pairs are added greedily, then terms are deleted
    one at a time, and the size with the least generalised cross-validation error is kept.

    Parameters
    ----------
    max_terms
        The most terms before deletion, the constant included.
    max_degree
        The most hinges in one term; 1 gives an additive model.
    penalty
        The parameters that each knot counts as, beyond its coefficients.
    n_knots
        The knots tried in each feature, at quantiles from 5% to 95%.

    After fitting, ``terms_`` lists each term's hinges, in the units of the data, and ``coef_`` their coefficients.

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
        "penalty": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self, *, max_terms: int = 21, max_degree: int = 1, penalty: float = 3.0, n_knots: int = 19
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

        Examples
        --------
        >>> MarsRegressor().fit([[0], [1], [2], [3]], [5.0, 5.0, 5.0, 5.0]).terms_
        [()]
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

        Examples
        --------
        >>> x = np.repeat(np.arange(11.0), 3)
        >>> MarsRegressor().fit(x[:, None], 2 * np.maximum(x - 4, 0)).predict([[7.0]]).round(3)
        array([6.])
        """
        return row_sums(_design(self._test_rows(X), self.terms_), self.coef_)

    def _grown(self, X: Floats, y: Floats, weight: Floats) -> list[Term]:
        """``basis`` is an orthonormal span of the weighted terms, and ``left`` what they leave of
        the target.
        """
        shares = np.linspace(0.05, 0.95, self.n_knots)
        knots = [np.unique(weighted_quantiles(x, weight, shares)) for x in X.T]
        root = np.sqrt(weight)
        terms: list[Term] = [()]
        basis = (root / np.linalg.norm(root))[None]
        left = root * (y - np.average(y, weights=weight))
        negligible = 1e-12 * (left @ left) + 1e-24 * (weight @ y**2)
        # Friedman's end span: a hinge that only a few rows reach fits them exactly, and runs wild
        # just past them.
        span = min(3 + np.log2(X.shape[1] / 0.05), weight.sum() / 10)

        def pairs(parent: Term, feature: int, at: Floats) -> list[Floats]:
            """The rising and the falling hinge times ``parent``, as knots x rows; zeros where too
            few rows reach.
            """
            scale = root * _design(X, [parent])[:, 0]
            offsets = X[:, feature] - at[:, None]
            sides = (scale * np.maximum(side * offsets, 0) for side in (1, -1))
            return [
                each * ((each > 0) @ weight >= span * (1 + 2 * len(parent)))[:, None]
                for each in sides
            ]

        while len(terms) + 2 <= self.max_terms:
            most = float(negligible)
            best = None
            for parent, feature in product(terms, range(X.shape[1])):
                if len(parent) < self.max_degree and all(
                    hinge.feature != feature for hinge in parent
                ):
                    gains = _pair_gains(pairs(parent, feature, knots[feature]), basis, left)
                    if gains.max() > most * (1 + 1e-9):
                        most = float(gains.max())
                        best = (
                            parent,
                            feature,
                            knots[feature][[np.argmax(gains >= most * (1 - 1e-9))]],
                        )
            if best is None:
                break
            n_before = len(terms)
            for side, column in zip((1, -1), pairs(*best), strict=True):
                unit = _new_directions(column, basis)
                if unit.any():
                    terms.append((*best[0], Hinge(best[1], float(best[2][0]), side)))
                    basis = np.vstack([basis, unit])
                    left = left - unit[0] * (unit[0] @ left)
            if len(terms) == n_before:
                break
        return terms

    def _pruned(self, design: Floats, y: Floats, n_rows: float) -> tuple[list[int], Floats]:
        """The terms to keep, and their coefficients. The constant always stays."""
        triangle = np.asarray(np.linalg.qr(np.column_stack([design, y]), mode="r"))
        kept = list(range(design.shape[1]))
        fits = []
        while kept:
            inverse = np.linalg.pinv(triangle[:, kept])
            coefficients = inverse @ triangle[:, -1]
            error = np.sum((triangle[:, -1] - triangle[:, kept] @ coefficients) ** 2) + 1e-20 * (
                y @ y
            )
            freedom = 1 - (len(kept) + self.penalty * (len(kept) - 1) / 2) / n_rows
            fits.append(
                (
                    error / freedom**2 if freedom > 0 else np.inf,
                    len(kept),
                    kept.copy(),
                    coefficients,
                )
            )
            harm = coefficients**2 / (inverse**2).sum(axis=1)
            del kept[1 + int(harm[1:].argmin()) if len(kept) > 1 else 0]
        return min(fits, key=lambda fit: fit[:2])[2:]


def _design(X: Floats, terms: list[Term]) -> Floats:
    """Rows x terms."""
    design = np.ones((len(X), len(terms)))
    for place, term in enumerate(terms):
        for feature, knot, side in term:
            design[:, place] *= np.maximum(side * (X[:, feature] - knot), 0)
    return design


def _new_directions(columns: Floats, basis: Floats, also: Floats | None = None) -> Floats:
    """What each row of ``columns`` adds to ``basis``, and to the same row of ``also``, at length 1;
    else zeros.
    """
    new = columns - (columns @ basis.T) @ basis
    if also is not None:
        new -= also * np.einsum("kr,kr->k", new, also)[:, None]
    length, before = (np.einsum("kr,kr->k", each, each) for each in (new, columns))
    return np.asarray(new / np.sqrt(np.where(length > _NEW * before, length, np.inf))[:, None])


def _pair_gains(pair: list[Floats], basis: Floats, left: Floats) -> Floats:
    """By knot, the fall in squared error from adding both hinges."""
    first = _new_directions(pair[0], basis)
    return np.asarray((first @ left) ** 2 + (_new_directions(pair[1], basis, first) @ left) ** 2)
